"""Routes each query to the worker that can answer it, and turns errors into HTTP statuses."""

import asyncio
import functools
import logging
import time
from collections.abc import Awaitable
from typing import Annotated

from aiohttp import web
from pydantic import BaseModel, Field, ValidationError
from redis import RedisError

from tidewalk.core.options import cause_of
from tidewalk.errors import InputError, LimitError, TidewalkError
from tidewalk.runtime.roster import WorkerStatus
from tidewalk.runtime.status import Status
from tidewalk.runtime.worker import Worker
from tidewalk.web import combining, graph_picture, space_counts, space_picture, space_zones
from tidewalk.web import graph_questions as graph
from tidewalk.web import space_history as history
from tidewalk.web import space_questions as space
from tidewalk.web.gathering import whole_reply
from tidewalk.web.pictures import Drawing, nodes_in
from tidewalk.web.questions import Question, Subject, to_json
from tidewalk.web.relay import Inquiry, Relay, Reply
from tidewalk.web.walks import walks

OVERVIEW_PATH = "/api/networks"

QUESTIONS = {
    "graph": [
        Question(graph.vector),
        Question(graph.similar),
        Question(graph.likely_links),
        Question(graph.leaders, combining.ranking, needs_every_shard=True),
        Question(graph.neighbours),
        Question(graph.moved_most, combining.ranking, needs_every_shard=True),
        Question(walks, needs_owner=False),
        Question(graph.centrality, combining.centrality, needs_every_shard=True),
        Question(graph_picture.picture, combining.graph_picture),
    ],
    "space": [
        Question(space.node, combining.standing),
        Question(space.leaders, combining.ranking, needs_every_shard=True),
        Question(history.contacts, combining.contacts),
        Question(history.encounters, combining.encounters, needs_every_shard=True),
        Question(history.reachable, combining.reachable),
        Question(space.centrality, combining.centrality, needs_every_shard=True),
        Question(space_picture.picture, combining.space_picture),
        Question(space_counts.counts, combining.space_counts),
        Question(space_zones.zones, needs_owner=False),
    ],
}

log = logging.getLogger(__name__)


class Listing(Status):
    input_topic: str
    follows: str | None = Field(description="The space whose contacts are this graph's edges.")


class Overview(BaseModel):
    worker: Annotated[str, Field(description="The worker that answered.")]
    time: Annotated[float, Field(description="Its wall clock.")]
    networks: list[Listing]
    workers: list[WorkerStatus] = Field(description="This one first, and lost ones last.")
    redis_trouble: str | None = Field(description="Why other workers' reports may be missing.")


def path_of(kind: str, question: Question) -> str:
    return f"/api/{kind}s/{{network}}/{question.name}"


class Api:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        measuring = {name: asyncio.Lock() for name in worker.settings.networks}
        self._subjects = {
            shard.name: Subject(worker, shard.name, measuring[shard.network])
            for shard in worker.settings.all_shards
        }
        self.relay = Relay(worker, lambda inquiry: _replied(self._answer_here(inquiry)))

    def routes(self) -> list[web.RouteDef]:
        known = [
            web.get(path_of(kind, question), functools.partial(self._handle, kind, question))
            for kind, questions in QUESTIONS.items()
            for question in questions
        ]
        return [web.get(OVERVIEW_PATH, self._overview), *known, web.get("/api/{_:.*}", _unknown)]

    async def _overview(self, _: web.Request) -> web.Response:
        settings = self._worker.settings
        survey, trouble = await self._worker.reporter.survey(settings.all_shards)
        listings = [
            Listing(
                **dict(status),
                input_topic=settings.input_topic(status.name),
                follows=getattr(settings.networks[status.name], "follows", None),
            )
            for status in survey.networks(settings)
        ]
        overview = Overview(
            worker=self._worker.name,
            time=time.time(),
            networks=listings,
            workers=survey.workers,
            redis_trouble=trouble,
        )
        return web.json_response(text=overview.model_dump_json())

    async def _handle(self, kind: str, question: Question, request: web.Request) -> web.Response:
        inquiry = Inquiry(request.match_info["network"], question.name, dict(request.query))
        status, body = await _replied(self._answer(kind, question, inquiry))
        headers = {"Retry-After": "2"} if status == 503 else {}
        return web.Response(
            body=body, status=status, headers=headers, content_type="application/json"
        )

    async def _answer(self, kind: str, question: Question, inquiry: Inquiry) -> Reply:
        networks = self._worker.settings.networks
        known = [name for name, network in networks.items() if kind == network.KIND]
        if inquiry.network not in known:
            raise KeyError(f"no {kind} is named {inquiry.network!r}; there are {known}")
        asked = question.parameters.model_validate(inquiry.parameters)
        shards = self._worker.settings.shards(inquiry.network)
        if not (chosen := [each for each in shards if asked.shard in (None, each.index)]):
            raise KeyError(f"{inquiry.network} has no shard {asked.shard}; they count from 0")
        if len(shards) == 1:
            return await self._ask_owner(question, inquiry)
        if isinstance(asked, Drawing) and asked.shard is None:
            statuses = {each.name: each for each in await self._worker.statuses()}
            inquiry.parameters["total"] = str(nodes_in(statuses[inquiry.network]))
        asking: dict[int, Awaitable[Reply]] = {
            each.index: _replied(self._ask_owner(question, inquiry._replace(network=each.name)))
            for each in chosen
        }
        return await whole_reply(question, asked, asking)

    async def _ask_owner(self, question: Question, inquiry: Inquiry) -> Reply:
        if inquiry.network in self._worker.networks or not question.needs_owner:
            return await self._answer_here(inquiry)
        return await self.relay.ask(inquiry)

    async def _answer_here(self, inquiry: Inquiry) -> Reply:
        subject = self._subjects[inquiry.network]
        kind = self._worker.settings.networks[subject.shard.network].KIND
        question = {each.name: each for each in QUESTIONS[kind]}[inquiry.question]
        asked = question.parameters.model_validate(inquiry.parameters)
        answer = await question.function(subject, asked)
        return Reply(200, answer if isinstance(answer, bytes) else to_json(answer))


async def _unknown(_: web.Request) -> web.Response:
    reason = "there is no such query; /openapi.json lists them"
    return web.json_response({"error": reason}, status=404)


async def _replied(answering: Awaitable[Reply]) -> Reply:
    try:
        return await answering
    except ValidationError as error:
        faults = {fault["loc"][0]: cause_of(fault) for fault in error.errors()}
        status, reason = 400, "; ".join(f"{name}: {cause}" for name, cause in faults.items())
    except KeyError as error:
        status, reason = 404, str(error.args[0])
    except TidewalkError as error:
        status, reason = {InputError: 400, LimitError: 422}.get(type(error), 503), str(error)
    except RedisError:
        status, reason = 503, "Redis fails, and this worker needs it for this question"
    except Exception:
        log.exception("a question failed")
        status, reason = 500, "the question failed; the worker's log says why"
    return Reply(status, to_json({"error": reason}))
