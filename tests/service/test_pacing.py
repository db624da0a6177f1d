import math

from tidewalk.agents.space.pacing import MAX_READ_AHEAD, QUIET_SECONDS, Pacer

UNREAD = -math.inf


def fleet_at(time):
    return [("a", time), ("b", time), ("fast", time + 1800)]


def test_a_partition_with_unread_messages_holds_the_clock_however_long_that_takes():
    pacer = Pacer()
    pacer.read(0, 3, fleet_at(900), now=0)
    pacer.read(1, 3, fleet_at(100), now=0)
    pacer.note(900, -math.inf, now=0)
    assert pacer.limits([1000, UNREAD])[0] == 100


def test_an_empty_partition_lets_go_once_it_has_been_quiet():
    pacer = Pacer()
    pacer.read(0, 3, fleet_at(900), now=0)
    pacer.note(900, -math.inf, now=0)
    assert pacer.limits([1, 1])[0] == -math.inf
    assert pacer.limits([QUIET_SECONDS + 1] * 2)[0] == math.inf


def test_a_quiet_partition_holds_back_a_burst_but_not_a_live_stream():
    pacer = Pacer()
    for now in range(20):
        pacer.read(0, 3, fleet_at(1000 + now), now)
        pacer.note(1000 + now, -math.inf, now)
    assert pacer.limits([19, 19])[0] == 1019
    pacer.read(0, 3, fleet_at(5000), now=20)
    pacer.note(5000, -math.inf, now=20)
    assert pacer.limits([20, 20])[0] == 1020


def test_a_device_with_a_slow_clock_does_not_hold_a_partition_that_is_read_to_its_end():
    pacer = Pacer()
    for now in range(20):
        pacer.read(0, 3, fleet_at(5000 + now), now)
        pacer.read(1, 64, [("slow", now)], now)
        pacer.note(5000 + now, -math.inf, now)
    assert pacer.limits([19, 19])[0] == 5019 - QUIET_SECONDS


def test_a_burst_from_a_fast_clock_does_not_free_its_partition():
    pacer = Pacer()
    pacer.read(0, 1, [("fast", 9000)], now=0)
    pacer.read(1, 3, fleet_at(500), now=0)
    assert pacer.limits([UNREAD, UNREAD])[0] == -math.inf
    pacer.read(0, 3, fleet_at(100), now=0)
    pacer.read(0, MAX_READ_AHEAD, [("fast", 9000)] * 64, now=0)
    assert pacer.limits([UNREAD, UNREAD])[0] == 100
    assert pacer.waiting == set()


def test_a_watermark_waits_until_the_other_partitions_have_been_read():
    pacer = Pacer()
    pacer.read_watermark(0, 500)
    pacer.note(100, 500, now=0)
    assert pacer.limits([100, UNREAD])[1] == -math.inf
    assert pacer.limits([100, 100])[1] == 500


def test_a_partition_far_ahead_waits_until_the_others_catch_up():
    pacer = Pacer()
    pacer.read(0, MAX_READ_AHEAD, fleet_at(900), now=0)
    pacer.read(1, MAX_READ_AHEAD, fleet_at(100), now=0)
    pacer.limits([UNREAD, UNREAD])
    assert pacer.waiting == {0}
    pacer.read(1, 3, fleet_at(901), now=1)
    pacer.limits([UNREAD, UNREAD])
    assert pacer.waiting == set()
