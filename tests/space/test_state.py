import math

import pytest

from tidewalk import ProximityNetwork
from tidewalk.core.state import load_state
from tidewalk.errors import InputError
from tidewalk.space.tables import Results

from . import rich_saves
from .drive import push, wanderers

OPTIONS = {"radius": 10, "max_gap": 4, "triangles": True, "events": True}


def everything(results):
    return repr([results[name].to_polars().rows() for name in Results.__annotations__])


@pytest.mark.parametrize("events", [True, False])
@pytest.mark.parametrize("motion", ["linear", "hold"])
@pytest.mark.parametrize("name", [int, "bus-{}".format], ids=["integers", "strings"])
def test_a_network_saved_after_every_call_returns_the_same_bits(tmp_path, motion, name, events):
    # Ids change every ten seconds, so objects are forgotten and their slots used again.
    pings = [
        (name(number + 100 * int(time // 10)), time, 50 + x / 1e5, y / 1e5)
        for number, time, x, y in wanderers(2, count=25, lattice=True)
    ]
    options = OPTIONS | {"motion": motion, "max_departed": 3, "max_history": 0, "max_delay": 1}
    options["events"] = events
    steady, restarted = ProximityNetwork(**options), ProximityNetwork(**options)
    for first in range(0, len(pings), 37):
        restarted.save(tmp_path / "space.npz")
        restarted = ProximityNetwork.load(tmp_path / "space.npz")
        one, other = (
            push(n, pings[first : first + 37], ("lat", "lon")) for n in (steady, restarted)
        )
        assert everything(one) == everything(other)
        assert steady.stats() == restarted.stats()
        assert steady.take_centrality().to_polars().equals(restarted.take_centrality().to_polars())
    assert steady.stats()["known_objects"] < 75
    assert everything(steady.finish()) == everything(restarted.finish())


def test_a_state_is_a_copy_that_can_be_used_twice():
    pings, space = wanderers(0), ProximityNetwork(**OPTIONS)
    push(space, pings[:100])
    state = space.state()
    networks = [space, ProximityNetwork.from_state(state)]
    outcomes = {everything(push(each, pings[100:]) + each.finish()) for each in networks}
    again = ProximityNetwork.from_state(state)
    assert outcomes == {everything(push(again, pings[100:]) + again.finish())}


def test_a_state_follows_a_new_lateness_but_not_a_new_radius():
    state = ProximityNetwork(lateness=math.inf, **OPTIONS).state()
    assert ProximityNetwork.from_state(state).options.lateness == math.inf
    assert ProximityNetwork.from_state(state, lateness=9, radius=10).options.lateness == 9
    with pytest.raises(InputError, match=r"saved with radius 10\.0, and cannot go on with 20"):
        ProximityNetwork.from_state(state, radius=20)


def test_a_save_keeps_the_defaults_that_it_was_made_with_and_takes_those_that_it_lacks():
    state = load_state(rich_saves.FOLDER / "linear-1.npz")
    assert state.meta["options"]["lateness"] is None
    state.meta["options"]["max_objects"] = 777  # as if that had been the default
    del state.meta["options"]["max_contacts"]
    space = ProximityNetwork.from_state(state)
    kept = space.stats()["lateness"], space.options.max_objects, space.options.max_contacts
    assert kept == (5, 777, 5_000_000)


def test_triangles_that_begin_at_the_instant_of_a_flush_are_restored():
    space = ProximityNetwork(**OPTIONS)
    push(space, [(name, time, 0, 0) for time in (5, 6) for name in "abc"])
    space.wait(2)
    space.advance(5, flush=True)
    triangles = ProximityNetwork.from_state(space.state()).finish().triangles
    assert triangles.to_polars().rows() == [("a", "b", "c", 5, 6)]


def test_objects_that_were_only_in_the_present_are_alone_after_a_discard():
    space = ProximityNetwork(**OPTIONS)
    push(space, [(name, 5, 0, 0) for name in "ab"])
    assert space.take_centrality()["now.degree"].tolist() == [1, 1]
    space.discard_unsettled()
    last = space.take_centrality()
    assert last["now.degree"].tolist() == last["contact_seconds"].tolist() == [0, 0]
