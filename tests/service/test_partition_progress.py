import math

from tidewalk.agents.space.progress import MAX_READ_AHEAD, QUIET_SECONDS, PartitionProgress

UNREAD = -math.inf


def fleet_at(time):
    return [("a", time), ("b", time), ("fast", time + 1800)]


def test_a_partition_with_unread_messages_holds_the_clock_however_long_that_takes():
    progress = PartitionProgress()
    progress.read(0, 3, fleet_at(900), now=0)
    progress.read(1, 3, fleet_at(100), now=0)
    progress.note(900, -math.inf, now=0)
    assert progress.limits([1000, UNREAD])[0] == 100


def test_an_empty_partition_lets_go_once_it_has_been_quiet():
    progress = PartitionProgress()
    progress.read(0, 3, fleet_at(900), now=0)
    progress.note(900, -math.inf, now=0)
    assert progress.limits([1, 1])[0] == -math.inf
    assert progress.limits([QUIET_SECONDS + 1] * 2)[0] == math.inf


def test_a_quiet_partition_holds_back_a_burst_but_not_a_live_stream():
    progress = PartitionProgress()
    for now in range(20):
        progress.read(0, 3, fleet_at(1000 + now), now)
        progress.note(1000 + now, -math.inf, now)
    assert progress.limits([19, 19])[0] == 1019
    progress.read(0, 3, fleet_at(5000), now=20)
    progress.note(5000, -math.inf, now=20)
    assert progress.limits([20, 20])[0] == 1020


def test_a_device_with_a_slow_clock_does_not_hold_a_partition_that_is_read_to_its_end():
    progress = PartitionProgress()
    for now in range(20):
        progress.read(0, 3, fleet_at(5000 + now), now)
        progress.read(1, 64, [("slow", now)], now)
        progress.note(5000 + now, -math.inf, now)
    assert progress.limits([19, 19])[0] == 5019 - QUIET_SECONDS


def test_a_burst_from_a_fast_clock_does_not_free_its_partition():
    progress = PartitionProgress()
    progress.read(0, 1, [("fast", 9000)], now=0)
    progress.read(1, 3, fleet_at(500), now=0)
    assert progress.limits([UNREAD, UNREAD])[0] == -math.inf
    progress.read(0, 3, fleet_at(100), now=0)
    progress.read(0, MAX_READ_AHEAD, [("fast", 9000)] * 64, now=0)
    assert progress.limits([UNREAD, UNREAD])[0] == 100
    assert progress.waiting == set()


def test_a_watermark_waits_until_the_other_partitions_have_been_read():
    progress = PartitionProgress()
    progress.read_watermark(0, 500)
    progress.note(100, 500, now=0)
    assert progress.limits([100, UNREAD])[1] == -math.inf
    assert progress.limits([100, 100])[1] == 500


def test_a_partition_far_ahead_waits_until_the_others_catch_up():
    progress = PartitionProgress()
    progress.read(0, MAX_READ_AHEAD, fleet_at(900), now=0)
    progress.read(1, MAX_READ_AHEAD, fleet_at(100), now=0)
    progress.limits([UNREAD, UNREAD])
    assert progress.waiting == {0}
    progress.read(1, 3, fleet_at(901), now=1)
    progress.limits([UNREAD, UNREAD])
    assert progress.waiting == set()
