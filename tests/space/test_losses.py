"""Whatever is lost is told: how many pings, whose, why, and what would keep them."""

import pytest

from tidewalk import ProximityNetwork

from . import untidy
from .drive import push, run
from .untidy import OPTIONS, START, arriving, fleet, number


def only_loss(pings, **options):
    space = ProximityNetwork(events=True, **OPTIONS | options)
    rejected = push(space, pings).rejected.rows
    space = ProximityNetwork.from_state(space.state())
    space.finish()
    (loss,) = space.losses()
    assert loss.message == space.advice()
    assert all(device in loss.message for device in loss.devices)
    return loss, rejected


def test_devices_behind_max_delay_are_named_with_the_value_that_keeps_them():
    pings = arriving(fleet(), lambda ping: ping[1] + 1200 * (number(ping) in (3, 4)))
    loss, rejected = only_loss(pings)
    assert (loss.cause, loss.pings, sorted(loss.devices)) == ("delayed", rejected, ["d003", "d004"])
    assert loss.setting == "max_delay" and 1100 < loss.value <= 1300 and rejected > 30
    assert f"max_delay {loss.value:g}" in loss.message
    assert run(pings, events=True, max_delay=loss.value, **OPTIONS).rejected.rows == 0


def test_a_devices_own_disorder_names_the_lateness_that_keeps_it():
    pings = arriving(fleet(), lambda ping: ping[1] + 400 * (ping == fleet()[2000]))
    loss, rejected = only_loss(pings)
    assert (loss.cause, loss.pings, loss.devices) == ("out_of_order", 1, [fleet()[2000][0]])
    assert loss.setting == "lateness" and rejected == 1
    assert run(pings, events=True, lateness=loss.value, **OPTIONS).rejected.rows == 0


def test_a_slow_minority_is_named_with_the_max_gap_that_keeps_it():
    slow = [(name, START + second, -999, 0) for second in range(0, 2400, 400) for name in "xy"]
    pings = arriving(fleet() + slow, lambda ping: ping[1])
    loss, _ = only_loss(pings)
    assert (loss.cause, loss.pings, loss.devices, loss.setting) == (
        "slow",
        12,
        ["x", "y"],
        "max_gap",
    )
    assert "x" in run(pings, radius=50, max_gap=loss.value).contacts["a"]


@pytest.mark.parametrize(("lateness", "cause"), [(None, "wrong_clock"), (float("inf"), "apart")])
def test_a_device_years_from_the_rest_is_named(lateness, cause):
    pings = untidy.with_offsets(fleet()[:2000], lambda n: 0)
    pings += untidy.with_offsets([("d999", *ping[1:]) for ping in fleet()[:3]], lambda n: -6.19e8)
    loss, _ = only_loss(pings, lateness=lateness)
    assert (loss.cause, loss.devices, loss.setting) == (cause, ["d999"], None)
    assert "19.6 years" in loss.message


def test_pings_behind_a_watermark_or_ahead_of_the_wall_clock_are_counted():
    space = ProximityNetwork(**OPTIONS)
    space.advance(START)
    push(
        space, [(7, START - 30, 0, 0), (8, START + 9000, 0, 0), (8, START + 9001, 0, 0)], now=START
    )
    found = [(loss.cause, loss.pings, loss.devices) for loss in space.losses()]
    assert found == [("future", 2, ["8"]), ("watermark", 1, ["7"])]


def test_an_id_cannot_break_the_line_that_names_it():
    space, name = ProximityNetwork(**OPTIONS), "a\n\x1b[2J\u2028\u202eø"
    space.advance(START)
    push(space, [(name, START - 30, 0, 0)])
    assert "device a\\n\\x1b[2J\\u2028\\u202eø rejected" in space.advice()
    assert space.losses()[0].devices == [name]


def test_a_tidy_fleet_has_no_losses():
    space = ProximityNetwork(**OPTIONS)
    push(space, fleet())
    space.finish()
    assert (space.losses(), space.advice()) == ([], None)
