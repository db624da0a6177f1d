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
    """Move the space on by a batch, whose pings `select` has decoded and merged by event time."""
    # 1. The pings, the watermarks and the real time that has passed become calls on the engine.
    plan = space.plan(batch)

    # 2. The engine extends the tracks, finds their contacts, and sweeps those in time order.
    outputs = space.push(plan)

    # 3. Now and then, the objects whose standing has changed are published.
    if centrality := space.centrality_due():
        outputs += space.centrality()

    # 4. The plan is journalled with the results, so that a replay makes the same calls.
    if not (batch.records or plan.calls or centrality):
        return None
    return Result(space.entry(plan, centrality), plan.event_count, plan.faults, outputs)
