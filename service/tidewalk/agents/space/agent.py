"""The space agent: pings come in, and contacts, components, triangles and centrality go out."""

from collections.abc import AsyncIterable

from tidewalk.agents.space.processor import SpaceProcessor
from tidewalk.runtime.processor import Result
from tidewalk.runtime.step import Step
from tidewalk.storage.kafka.reader import Batch


async def space_agent(steps: AsyncIterable[Step[SpaceProcessor]]) -> None:
    """Push each batch of pings into its space, and commit the results."""
    async for step in steps:
        async with step.running():
            await step.process(update_space)
            await step.commit()
            await step.checkpoint_if_due()


def update_space(space: SpaceProcessor, batch: Batch) -> Result | None:
    """Move the space on by a batch of pings, and encode the events that became final."""
    pings = space.decode(batch)

    # 1. The partitions are merged, so that one that is read late does not lose its pings.
    plan = space.merge_partitions(batch, pings)
    if plan is None:
        return None

    # 2. The engine extends the tracks, finds their contacts, and sweeps those in time order.
    outputs = space.push(plan, pings)

    # 3. The plan is journalled with the results, so that a replay makes the same calls.
    return Result(plan.entry(), len(pings.events), pings.faults, outputs)
