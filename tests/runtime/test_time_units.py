from tests.runtime.rig import pair, space
from tests.runtime.stand_ins import EPOCH
from tidewalk.events import columns


def in_microseconds(pings):
    return [ping | {"time": ping["time"] * 10**6} for ping in pings]


async def test_pings_in_microseconds_and_a_watermark_in_nanoseconds_give_seconds(rig):
    pings = pair(range(5))
    async with rig.running(space()):
        await rig.send([*in_microseconds(pings), {"watermark": EPOCH * 10**9}])
    assert [each["time"] for each in rig.read("contacts")] == [pings[0]["time"], pings[-1]["time"]]


async def test_a_replay_rejects_the_microseconds_that_the_first_release_rejected(rig, monkeypatch):
    with monkeypatch.context() as first_release:
        # It took them for milliseconds, and journalled times that are 1,000 times too large.
        first_release.setattr(columns, "epoch_seconds", lambda numbers: numbers / 1000)
        async with rig.running(space()):
            await rig.send(in_microseconds(pair(range(5))))
    assert len(rig.read("rejected")) == 10
    rig.checkpoints.kept.clear()
    async with rig.running(space()) as network:
        stats = await network.ask(lambda engine: engine.stats())
    assert (stats["pings"], stats["rejected"]) == (0, 10)
