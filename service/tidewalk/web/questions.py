"""Defines a question, which is one HTTP query. Routes and the OpenAPI document derive from it."""

import asyncio
import inspect
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any, NamedTuple, NotRequired, TypeVar, get_type_hints
from weakref import WeakKeyDictionary

import orjson
from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from tidewalk.core.shards import Shard
from tidewalk.events.inputs import MAX_ID_LENGTH
from tidewalk.runtime.network import Network, NotRunning
from tidewalk.runtime.processor import Processor
from tidewalk.runtime.worker import Worker

Answer = TypeVar("Answer")

Node = Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH, description="The node's id.")]
Count = Annotated[int, Field(ge=1, le=100_000, description="The most rows to return.")]

# Apart from the loop's own threads, so that no queue of questions delays a status or a checkpoint.
_THREADS = ThreadPoolExecutor(4, "tidewalk-web")


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    shard: int | None = Field(None, ge=0, description="Answer for this shard alone.")


class AboutNode(Parameters):
    node: Node


class Top(Parameters):
    count: Count = 10


class TopForNode(Top, AboutNode):
    pass


class FromShards(TypedDict):
    missing_shards: NotRequired[
        Annotated[list[int], Field(description="Those that could not add to the answer, if any.")]
    ]


class Score(TypedDict):
    node: str
    value: float


class Scores(TypedDict):
    nodes: Annotated[list[Score], Field(description="Highest value first.")]


def scores(ranking: Iterable[tuple[Any, float]]) -> list[Score]:
    return [Score(node=str(node), value=value) for node, value in ranking]


def to_json(answer: Any) -> bytes:
    return orjson.dumps(answer, option=orjson.OPT_SERIALIZE_NUMPY)


async def in_thread(work: Callable[..., Answer], *arguments: Any) -> Answer:
    return await asyncio.get_running_loop().run_in_executor(_THREADS, work, *arguments)


class Subject:
    """The network or the shard that a question is put to, as one worker sees it."""

    def __init__(self, worker: Worker, name: str, measuring: asyncio.Lock | None = None) -> None:
        self.worker, self.name, self.shard = worker, name, Shard.named(name)
        self.measuring = measuring or asyncio.Lock()  # which a network's shards share
        self.drawing = defaultdict[str, asyncio.Lock](asyncio.Lock)  # by view
        self.rests_until = 0.0  # before the next picture for a single viewer
        self._pictures = WeakKeyDictionary[Processor, dict[str, tuple[bytes, float]]]()

    @property
    def pictures(self) -> dict[str, tuple[bytes, float]]:
        """The JSON and the expiry of each view's picture. A reset or a recovery drops them."""
        return self._pictures.setdefault(self.network.processor, {})

    @property
    def network(self) -> Network:
        if self.name not in self.worker.networks:
            raise NotRunning(f"{self.name} is moving to another worker")
        return self.worker.networks[self.name]

    async def ask(self, question: Callable[[Any], Answer]) -> Answer:
        """Call `question` on the engine, between two steps."""
        try:
            return await self.network.ask(question)
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise NotRunning(f"{self.name} is moving to another worker") from None


class Question(NamedTuple):
    """One HTTP query. `function(subject, parameters)` returns its answer, or that as JSON bytes.

    Its name gives the path, and its docstring and type hints the documentation. `combine` makes one
    answer of those of several shards. Without it, the first shard that has an answer gives it.
    """

    function: Callable[[Subject, Any], Awaitable[Any]]
    combine: Callable[[list[Any], Any], Any] | None = None
    needs_every_shard: bool = False
    needs_owner: bool = True

    @property
    def name(self) -> str:
        return self.function.__name__.replace("_", "-")

    @property
    def description(self) -> str:
        return inspect.getdoc(self.function) or ""

    @property
    def parameters(self) -> type[Parameters]:
        model: type[Parameters] = self.function.__annotations__["asked"]
        return model

    @property
    def answer(self) -> Any:
        hint = get_type_hints(self.function, include_extras=True)["return"]
        return hint.__metadata__[0] if hasattr(hint, "__metadata__") else hint
