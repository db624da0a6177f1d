import math
import tracemalloc

import numpy as np
import pytest

from tidewalk import ProximityNetwork
from tidewalk.errors import LimitError
from tidewalk.space.contacts import index, join
from tidewalk.space.records import TimeQueue, layout
from tidewalk.space.sorting import stable_order
from tidewalk.space.tables import Results

from .drive import push, rows, run, sorted_tables, wanderers


def park(count, **options):
    space, ids = ProximityNetwork(radius=50, max_gap=60, **options), np.tile(np.arange(count), 2)
    space.push(ids, np.repeat([0, 10], count), x=ids % 7, y=ids % 5)
    return space


def test_a_crowd_of_a_thousand_is_counted_in_little_memory():
    park(2).finish()
    tracemalloc.start()
    results = park(1000).finish()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert results.contacts.rows == math.comb(1000, 2)
    assert rows(results.components) == [(1, 0, 10, 1000)]
    assert {row[1:] for row in rows(results.nodes)} == {(999, 9990, 10 * math.comb(999, 2), 9990)}
    assert peak < 500e6


@pytest.mark.parametrize("count", [500, 50_000])
def test_a_crowd_past_the_limit_is_refused_and_halts_the_network(count):
    space = park(count, max_contacts=100_000)
    for call in (space.finish, space.state, lambda: space.advance(99)):
        with pytest.raises(LimitError, match=r"more than 100,000 contacts at once.*max_contacts"):
            call()


@pytest.mark.parametrize("motion", ["linear", "hold"])
@pytest.mark.parametrize("lateness", [5, 0], ids=["half of it final", "all of it"])
def test_4000_devices_at_one_place_are_refused_by_that_place_in_little_memory(motion, lateness):
    park(2).finish()
    space = ProximityNetwork(radius=50, max_gap=300, motion=motion, lateness=lateness)
    times = np.concatenate([np.arange(4000) / 400 + start for start in (0, 10)])
    tracemalloc.start()
    with pytest.raises(LimitError, match=r"most densely at lat 43\.70000, lon -79\.40000"):
        space.push(np.arange(8000) % 4000, times, lat=0 * times + 43.7, lon=0 * times - 79.4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6


@pytest.mark.parametrize("motion", ["linear", "hold"])
@pytest.mark.parametrize("lattice", [False, True])
def test_contacts_that_come_and_go_in_one_call_do_not_add_up_to_the_limit(
    monkeypatch, lattice, motion
):
    pings = wanderers(3, seconds=300, side=25, lattice=lattice)
    options = {"radius": 10, "max_gap": 4, "motion": motion, "triangles": True}
    expected = run(pings, **options)
    # Small buffers stand in for a crowd of thousands.
    monkeypatch.setattr(join, "_SPARE_SIGNALS", 0)
    monkeypatch.setattr(index, "_PAIRS_AT_A_TIME", 64)
    assert expected.contacts.rows > 10 * 66
    assert sorted_tables(run(pings, max_contacts=66, **options)) == sorted_tables(expected)


@pytest.mark.parametrize("motion", ["linear", "hold"])
def test_crowds_that_together_pass_the_limit_are_refused_in_memory_that_follows_it(
    monkeypatch, motion
):
    park(2).finish()
    monkeypatch.setattr(join, "_SPARE_SIGNALS", 50_000)  # all a twentieth of the defaults
    space = ProximityNetwork(
        radius=50, max_gap=60, motion=motion, max_contacts=250_000, events=True
    )
    ids = np.tile(np.arange(6000), 2)
    space.push(ids, np.repeat([0, 10], 6000), x=ids % 60 * 1000 + ids % 31, y=ids % 37)
    tracemalloc.start()
    with pytest.raises(LimitError, match="more than 250,000 contacts"):
        space.finish()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * 2**30 / 20


def test_a_push_is_refused_while_too_much_is_kept_for_late_objects():
    space = ProximityNetwork(radius=10, max_gap=50, lateness=0, max_buffered_pings=20)
    with pytest.raises(LimitError, match="late or silent"):
        for second in range(20):
            push(space, [(name, second, 0, 0) for name in "ab"])
    space.advance(second - 1)
    push(space, [(name, 20, 0, 0) for name in "ab"])
    assert rows(space.finish().contacts) == [("a", "b", 0, 20)]


def test_listing_too_many_triangles_is_refused():
    with pytest.raises(LimitError, match="more than 1,000 triangles"):
        park(100, triangles=True, max_triangles=1000).finish()


@pytest.mark.parametrize("limit", ["max_objects", "max_buffered_pings"])
def test_a_push_past_a_limit_is_refused_and_the_network_goes_on(limit):
    space = ProximityNetwork(radius=10, max_gap=5, motion="hold", **{limit: 2})
    with pytest.raises(LimitError, match=limit):
        push(space, [(name, 0, 0, 0) for name in "xyz"])
    push(space, [(name, 0, 0, 0) for name in "ab"])
    assert rows(space.finish().contacts) == [("a", "b", 0, 5)]


@pytest.mark.parametrize("motion", ["linear", "hold"])
def test_objects_that_leave_free_their_memory_and_report_their_totals_once(motion):
    space = ProximityNetwork(radius=10, max_gap=2, motion=motion, max_departed=500, history=10)
    calls, sizes, seats = [], [], np.arange(200)
    for second in range(400):
        ids = seats + second // 4 * 200
        calls.append(space.push(ids, np.full(200, second), x=seats // 2 * 100, y=ids // 200 * 50))
        if second in (199, 399):
            sizes.append(sum(array.nbytes for array in space.state().arrays.values()))
    assert sizes[1] < 1.1 * sizes[0]
    nodes = Results.joined([*calls, space.finish()]).nodes
    assert sorted(nodes["node"]) == list(range(20_000))
    assert set(nodes["contact_seconds"]) == {3 if motion == "linear" else 5}


@pytest.mark.parametrize("motion", ["linear", "hold"])
def test_forgetting_changes_no_table_but_divides_a_returning_objects_totals(motion):
    pings, options = wanderers(1, count=30), {"radius": 10, "max_gap": 1.5, "motion": motion}
    kept = run(pings, **options)
    brief = {"max_departed": 0, "max_history": 0, "lateness": 0, "max_delay": 0}
    forgotten = run(pings, range(len(pings)), **brief, **options)
    assert forgotten.nodes.rows > kept.nodes.rows == 30
    assert sorted_tables(forgotten) | {"nodes": []} == sorted_tables(kept) | {"nodes": []}
    totals = forgotten.nodes.to_pandas().groupby("node").sum().to_numpy()
    assert totals == pytest.approx(kept.nodes.to_pandas().set_index("node").to_numpy())


def test_with_infinite_lateness_nobody_is_forgotten():
    space = ProximityNetwork(radius=10, max_gap=5, lateness=math.inf, max_departed=0, history=0)
    for day in (0, 86_400):
        push(space, [(name, day + second, 0, 0) for name in "ab" for second in (0, 4)])
        assert space.advance(day + 1000).nodes.rows == 0
    assert rows(space.finish().nodes) == [("a", 2, 8, 0, 8), ("b", 2, 8, 0, 8)]


def test_stragglers_in_a_queue_keep_their_order_and_no_other_memory():
    timed = layout(time="f8", arrival="i8")

    def run():
        queue, left = TimeQueue(timed), []
        for second in range(100):
            batch = np.zeros(10_000, timed)
            batch["time"], batch["arrival"] = second, second
            batch["time"][-1] = 1000 - second % 2
            queue.add(batch)
            left.append(len(queue.take_before(second)))
        return queue, left

    run()  # loading the kernels takes memory too
    tracemalloc.start()
    queue, left = run()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert left == [0, *[9999] * 99] and held < 1e6
    assert queue.take_before(math.inf)["arrival"][-100:].tolist() == [
        *range(1, 100, 2),
        *range(0, 100, 2),
    ]


@pytest.mark.parametrize("spread", [0, 1e-3, 1e18])
def test_the_quick_stable_order_equals_numpys(spread):
    keys = np.random.default_rng(0).integers(0, 500, 5000) * 1e-7 * bool(spread)
    keys[0] = spread
    assert stable_order(keys).tolist() == np.argsort(keys, kind="stable").tolist()


@pytest.mark.parametrize(("motion", "ends"), [("linear", (4, 24)), ("hold", (6, 34))])
def test_discarding_what_is_unsettled_gets_a_restored_network_past_a_crowd(motion, ends):
    space = ProximityNetwork(radius=10, max_gap=10, motion=motion, max_contacts=9, events=True)
    push(space, [(name, time, 0, 0) for time in (0, 4) for name in "ab"])
    space.advance(6)
    push(space, [(f"crowd-{n}", time, 0, 0) for time in (7, 8) for n in range(9)])
    state = space.state()
    with pytest.raises(LimitError):
        space.advance(20)
    space = ProximityNetwork.from_state(state)
    results = space.discard_unsettled()
    assert rows(results.components) == [(1, 0, ends[0], 2)]
    assert (space.stats()["open_contacts"], space.stats()["known_objects"]) == (0, 2)
    results += push(space, [(name, time, 0, 0) for time in (20, 24) for name in "ab"])
    results += space.finish()
    assert rows(results.contacts) == [("a", "b", 0, ends[0]), ("a", "b", 20, ends[1])]


def test_objects_that_have_left_do_not_use_up_max_objects():
    space = ProximityNetwork(radius=1, max_gap=2, lateness=0, max_delay=0, max_objects=100)
    for second in range(300):
        ids = np.arange(10) + 5 * second
        space.push(ids, np.full(10, second), x=ids * 10, y=ids)
    assert space.stats()["pings"] == 3000


def test_spans_round_the_world_at_a_small_radius_are_refused_before_they_fill_the_memory():
    rng, space = np.random.default_rng(0), ProximityNetwork(radius=1, max_gap=100_000)
    ids, days = np.tile(np.arange(2000), 2), np.repeat([0, 86_400], 2000)
    with pytest.raises(LimitError, match="chords at once"):
        space.push(ids, days, lat=rng.uniform(-60, 60, 4000), lon=rng.uniform(-180, 180, 4000))
        space.finish()


@pytest.mark.parametrize("motion", ["linear", "hold"])
def test_discarding_also_ends_the_contacts_of_fast_clocks(motion):
    space = ProximityNetwork(radius=10, max_gap=300, motion=motion, triangles=True, events=True)
    for second in range(0, 900, 10):
        push(space, [(n, second + 180 * (n < 2), 100 * (n < 2), 0) for n in range(7)])
    space.discard_unsettled()
    space = ProximityNetwork.from_state(space.state())
    assert space.stats()["open_contacts"] == 0
    results = push(space, [("late", second, 100, 0) for second in range(900, 1200, 10)])
    ends = (results + space.finish()).contacts.to_polars().filter(b="late")["end"]
    assert len(ends) == 2 and ends.max() < 1071
