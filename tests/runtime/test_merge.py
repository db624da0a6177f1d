"""What a space holds back from its partitions, and for how long."""

import pytest

from tests.runtime.bare_space import BareSpace
from tests.runtime.stand_ins import EPOCH
from tidewalk.agents.space.merge import QUIET_SECONDS, RESERVED_MESSAGES
from tidewalk.storage.kafka.reader import MAX_MESSAGES

PAST = EPOCH - 100_000


def pings(device, seconds, start=PAST):
    return [{"id": device, "time": start + second, "x": 0, "y": 0} for second in seconds]


def watermark_of(space):
    return space.processor.engine.stats().get("watermark")


def test_one_partition_is_never_held():
    space = BareSpace(1)
    space.send(0, *pings("a", [5, 1, 3]))
    assert space.step() == pings("a", [5, 1, 3])


def test_live_pings_go_on_at_once_though_a_partition_is_empty():
    space = BareSpace(3)
    space.send(0, *pings("a", [0], EPOCH))
    space.send(1, *pings("b", [-1], EPOCH))
    assert [ping["id"] for ping in space.step()] == ["b", "a"]


def test_old_pings_wait_for_what_a_producer_may_still_have_for_an_empty_partition():
    space = BareSpace(2)
    space.send(0, *pings("a", [100]))
    assert space.step() == space.step(QUIET_SECONDS - 1) == []
    space.send(1, *pings("b", [0]))
    assert [ping["id"] for ping in space.step(1)] == ["b", "a"]


def test_old_pings_at_the_pace_of_real_time_wait_only_at_first():
    space, gone = BareSpace(2), []
    for second in range(20):
        space.send(0, *(ping for device in range(40) for ping in pings(device, [second])))
        gone.append(len(space.step(1)))
    assert gone == [0, 0, 0, 160] + [40] * 16


def test_live_arrays_go_on_at_once_though_each_has_a_late_ping():
    space = BareSpace(2)
    for second in range(20):
        late = pings(f"late {second}", [second - second * 37 % 100], EPOCH)
        space.send(second % 2, [*pings("a", [second], EPOCH), *pings("b", [second], EPOCH), *late])
        space.step()
        assert second < 4 or not space.unconsumed
        space.step(1)


@pytest.mark.parametrize("obstacle", ["an open transaction", "a silent broker"])
def test_a_partition_that_may_have_more_holds_the_others(obstacle):
    space = BareSpace(2, max_gap=1)
    space.send(0, *pings("a", range(100)))
    space.send(1, *pings("b", range(100)))
    if obstacle == "a silent broker":
        space.silent = {1}
    else:
        space.uncommitted = {1: 0}
    assert [space.step(60) for _ in range(3)] == [[]] * 3
    space.silent, space.uncommitted = set(), {}
    gone = space.step() + space.step(QUIET_SECONDS)
    assert [ping["time"] - PAST for ping in gone] == sorted([*range(100)] * 2)
    assert space.read("rejected") == []


@pytest.mark.parametrize("array_size", [1, 500])
def test_held_messages_stay_bounded_and_a_successor_reads_them_again(array_size):
    space, count, size = BareSpace(2), 60_000 // array_size, 2000 // array_size
    for message in range(count):
        space.send(0, pings("a", range(message * array_size, (message + 1) * array_size)))
    space.silent = {1}
    for _ in range(40):
        space.step(1, lambda: size)
    assert space.processor.paused_partitions == {0}
    most = max(MAX_MESSAGES // 2 // array_size, RESERVED_MESSAGES + 1)
    assert most <= len(space.processor.held_records) < most + size

    space.silent = set()
    assert space.step(QUIET_SECONDS, lambda: size)
    space.silent = {1}
    assert space.step(0, lambda: size) == []
    space.restart()
    space.silent = set()
    space.step()
    space.step(QUIET_SECONDS)
    assert [record.offset for record in space.consumed] == list(range(count))


def test_a_partition_of_fast_clocks_alone_is_merged_by_its_timestamps():
    space = BareSpace(2)
    for minute in range(120):
        space.time.now = 60 * minute
        for device, offset in enumerate([0, 0, 0, 2700, 2700]):
            space.send(int(offset > 0), *pings(device, [60 * minute + offset], EPOCH))
        while minute % 60 == 59 and space.unconsumed:
            space.step(1)
    assert space.read("rejected") == []


def test_a_partition_of_fast_clocks_alone_does_not_take_the_clock_when_the_others_run_out():
    space = BareSpace(2)
    for minute in range(240):
        for device, offset in enumerate([0, 0, 0, 2700, 2700]):
            space.send(int(offset > 0), *pings(device, [60 * minute + offset]))
        while minute % 80 == 79 and space.unconsumed:
            space.step(1)
        if minute == 79:
            space.restart()
    assert space.read("rejected") == []
    assert watermark_of(space) == PAST + 60 * 239 - 900


def test_old_pings_at_the_pace_of_real_time_move_the_clock_after_most_devices_have_left():
    space = BareSpace(2)
    for second in range(0, 6000, 60):
        for device in range(7 if second < 2000 else 2):
            space.send(int(device > 1), *pings(device, [second]))
        space.step(30)
        space.step(30)
    assert watermark_of(space) > PAST + 3500


@pytest.mark.parametrize("pace", [0, 1], ids=["stopped", "years behind"])
@pytest.mark.parametrize("arrays", [False, True])
def test_one_wrong_clock_holds_a_long_backlog_back_only_for_a_while(monkeypatch, pace, arrays):
    monkeypatch.setattr("tidewalk.agents.space.merge.PATIENCE", 2000)
    space, waiting = BareSpace(2), []
    for second in range(0, 60_000, 60):
        fleet = [ping for device in range(40) for ping in pings(device, [second])]
        fleet += pings("wrong", [pace * (second - 6e8)])
        for partition in range(2):
            space.send(partition, *([fleet[partition::2]] if arrays else fleet[partition::2]))
    while space.unconsumed:
        space.step(1, lambda: 25 if arrays else 500)
        stats = space.processor.engine.stats()
        waiting.append(stats["buffered_pings"])
        assert (
            stats["pings"] < 20_000 or stats["watermark"] > PAST + 60 * stats["pings"] / 41 - 2000
        )
    assert max(waiting) < 8000
    assert space.processor.engine.losses()[0].devices == ["wrong"]


def test_pings_behind_a_very_long_run_of_fast_clocks_are_told_with_a_max_delay_that_keeps_them():
    def losses(**options):
        space = BareSpace(2, **options)
        for second in range(0, 18_000, 10):
            for device in range(101):
                fast = device > 50
                space.send(int(fast), *pings(device, [second + 18_000 * fast]))
            if second > 12_000:
                space.send(1, *pings("newcomer", [second]))
        while space.unconsumed:
            space.step(1, lambda: 1000)
        return space.processor.engine.losses()

    (loss,) = losses()
    assert (loss.devices, loss.setting) == (["newcomer"], "max_delay")
    assert losses(max_delay=loss.value) == []


def test_unkeyed_devices_lose_nothing_when_a_late_one_pulls_a_partition_far_ahead():
    space = BareSpace(3)
    for second in range(0, 7000, 20):
        space.send(0, *pings("late", [second - 2000]))
        fleet = [{"id": n, "time": PAST + second, "x": 200 * n, "y": 0} for n in range(400)]
        for first in range(0, 400, 10):
            space.send((second + first) % 3, fleet[first : first + 10])
    while space.unconsumed:
        space.step(1, lambda: 600)
    assert space.read("rejected") == []


def test_disorder_that_the_merge_causes_does_not_raise_lateness():
    space = BareSpace(2)
    for partition, device in enumerate("ab"):
        space.send(partition, *pings(device, range(100)))
    space.send(0, *pings("c", [0, 2]), *pings("a", range(100, 300)))
    space.send(1, *pings("b", range(100, 200)), *pings("c", [1]), *pings("b", range(200, 300)))
    while space.unconsumed:
        space.step(1, lambda: 50)
    assert (space.read("rejected"), space.processor.engine.stats()["lateness"]) == ([], 2)


def test_a_watermark_waits_for_the_other_partitions_even_across_a_restart():
    space = BareSpace(2)
    space.send(0, {"watermark": PAST + 1000})
    assert space.step() + space.step(QUIET_SECONDS) == [{"watermark": PAST + 1000}]
    space.restart()
    space.send(1, *pings("a", range(5)), *pings("b", range(5)))
    space.uncommitted = {1: 0}
    for _ in range(3):
        space.step(60)
    assert watermark_of(space) is None
    space.uncommitted = {}
    space.step(QUIET_SECONDS)
    assert (watermark_of(space), space.read("rejected")) == (PAST + 1000, [])
    assert [event["time"] - PAST for event in space.read("contacts")] == [0, 4]


def test_a_watermark_that_every_partition_has_sent_holds_at_once():
    space = BareSpace(2)
    space.step()
    space.step(QUIET_SECONDS)
    space.send(0, {"watermark": PAST + 20})
    space.send(1, {"watermark": PAST + 10})
    space.step()
    assert watermark_of(space) == PAST + 10
    space.step(QUIET_SECONDS)
    assert watermark_of(space) == PAST + 20


def test_a_flush_goes_between_the_pings_of_all_partitions_by_its_time():
    space = BareSpace(2)
    space.send(0, *pings("a", [0, 10]), {"watermark": PAST + 10, "flush": True})
    space.send(0, *pings("a", [11, 20]), {"watermark": PAST + 1000})
    space.send(1, *pings("b", [0, 10, 11, 20]))
    for _ in range(3):
        space.step(QUIET_SECONDS)
    assert space.read("rejected") == []
    assert [event["time"] - PAST for event in space.read("contacts")] == [0, 10, 11, 20]


@pytest.mark.parametrize("partitions", [1, 3])
def test_a_watermark_from_the_future_rejects_nothing_after_a_backlog_has_passed_it(partitions):
    space = BareSpace(partitions)
    space.send(0, {"watermark": EPOCH + 600})
    for second in range(0, 900, 10):
        space.time.now = second
        for device, delay in enumerate([0, 0, 150]):
            space.send(device % partitions, *pings(device, [second - delay], EPOCH))
        for _ in range(3 * (second > 620)):
            space.step(QUIET_SECONDS)
    assert (space.unconsumed, space.read("rejected")) == (0, [])


@pytest.mark.parametrize("partitions", [1, 3])
def test_a_start_comes_once_lateness_has_passed_and_then_the_space_takes_no_steps(partitions):
    space = BareSpace(partitions, centrality_seconds=1)
    space.send(0, *pings("a", [-60, 0], EPOCH), *pings("b", [-60, 0], EPOCH))
    space.send(0, {"watermark": EPOCH - 100})
    while space.unconsumed:
        space.step(0.5)
    space.step(1.5)
    assert space.read("contacts") == []
    space.step(0.5)
    assert [event["op"] for event in space.read("contacts")] == ["start"]
    space.step(QUIET_SECONDS)
    steps = space.steps
    for seconds in (0.05, 1, 60, 86_400):
        space.step(seconds)
    assert (space.steps, space.processor.busy) == (steps, False)


def test_a_loss_is_logged_at_most_once_a_minute_and_its_last_count_is(caplog):
    space = BareSpace(1)
    space.send(0, {"watermark": PAST + 100})
    for second in range(70):
        space.send(0, *pings("a", [second][: second < 3]))
        space.step(1)
        space.processor.summary()
    assert [message.split()[1] for message in caplog.messages] == ["1", "3"]
