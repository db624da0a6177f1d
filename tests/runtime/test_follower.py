import json

import pytest

from tests.runtime.stand_ins import FakeClock
from tests.site import SMALL_GRAPH
from tidewalk.agents.graph.follower import FollowerProcessor
from tidewalk.settings.worker import Settings
from tidewalk.storage.kafka.reader import Batch, Position
from tidewalk.storage.kafka.records import Record, Records

SETTINGS = {
    "spaces": {"fleet": {"radius": 50, "max_gap": 300}},
    "graphs": {"convoys": SMALL_GRAPH | {"follows": "fleet"}},
}


class Follower:
    """Feeds contact events to a processor, and its journal entries to a successor."""

    def __init__(self, shards=1, **options):
        graphs = {"convoys": SETTINGS["graphs"]["convoys"] | options}
        spaces = {"fleet": SETTINGS["spaces"]["fleet"] | {"shards": shards}}
        settings = Settings.model_validate({"spaces": spaces, "graphs": graphs})
        self._both = [FollowerProcessor("convoys", settings, FakeClock().clock) for _ in range(2)]

    def take(self, *events):
        owner, successor = self._both
        records = Records.of([Record("in", 0, 0, 0, json.dumps(each).encode()) for each in events])
        decoded = owner.decode(batch := Batch(records, Position("id", [0])))
        assert decoded.faults == []
        successor._reapply(owner.apply_edges(decoded, batch))

    def weight(self, a, b):
        (weight,) = {dict(each.engine.neighbours(a))[b] for each in self._both}
        return weight

    @property
    def nodes(self):
        (nodes,) = {"".join(sorted(each.engine.nodes())) for each in self._both}
        return nodes


def contact(pair, start, end):
    both = {"a": pair[0], "b": pair[1]}
    return both | {"op": "start", "time": start}, both | {"op": "end", "time": end, "start": start}


def test_an_open_contact_is_counted_as_far_as_its_end_cannot_still_come():
    follower, (start, end) = Follower(), contact("ab", 0, 9000)
    follower.take(start, *contact("cd", 5000, 5000.5))
    assert (follower.weight("a", "b"), follower.weight("c", "d")) == (5000 - 1200, 1)
    follower.take(end)
    assert follower.weight("a", "b") == 9000


@pytest.mark.parametrize(("length", "weight"), [(100, 100), (0.5, 1)])
def test_an_end_takes_back_what_a_run_of_events_from_fast_clocks_added(length, weight):
    follower, (start, end) = Follower(), contact("ab", 0, length)
    follower.take(start)
    follower.take(
        *(event for n in range(40) for event in contact("cd", 2700 + 2 * n, 2701 + 2 * n))
    )
    assert follower.weight("a", "b") > 1000
    follower.take(end, *contact("ab", 200, 230))
    assert (follower.weight("a", "b"), follower.weight("c", "d")) == (weight + 30, 40)


def test_an_edge_expires_after_its_contact_ends_however_long_that_lasted():
    follower, (start, end) = Follower(expire_after=100), contact("ba", 0, 9000)
    follower.take(*contact("ab", -50, -40), start, *contact("cd", 10, 20))
    for time in (119, 500, 5000):
        follower.take(*contact("ef", time - 5, time))
        assert follower.nodes == ("abcdef" if time < 120 else "abef")
    assert follower.weight("e", "f") == 5
    follower.take(end)
    assert (follower.nodes, follower.weight("a", "b")) == ("ab", 9010)
    follower.take(*contact("cd", 9090, 9099))
    assert follower.nodes == "abcd"
    follower.take(*contact("cd", 9100, 9101))
    assert follower.nodes == "cd"


def test_seconds_in_contact_fade_in_the_spaces_time():
    follower = Follower(half_life=1000)
    follower.take(*contact("ab", 0, 0.5))
    follower.take(*contact("cd", 1000, 2000))
    assert (follower.weight("a", "b"), follower.weight("c", "d")) == (0.25, 999.5)


@pytest.mark.parametrize("options", [{"half_life": 100}, {"weighted": False}])
def test_taking_back_never_takes_the_edge(options):
    follower, (start, end) = Follower(**options), contact("ab", 0, 100)
    follower.take(start, *contact("cd", 5000, 5001), *contact("cd", 5002, 5003))
    follower.take(end)
    assert follower.weight("a", "b") > 0


def in_shard(shard, *arguments):
    return [event | {"shard": shard} for event in contact(*arguments)]


def test_a_pair_that_changes_shard_may_start_a_contact_before_its_last_has_ended():
    follower, earlier, later = Follower(2), in_shard(0, "ab", 0, 70), in_shard(1, "ab", 100, 130)
    for event in (earlier[0], later[0], earlier[1], later[1]):
        follower.take(event)
    assert follower.weight("a", "b") == 100


def test_open_contacts_are_counted_by_their_own_shards_time():
    follower = Follower(2)
    follower.take(in_shard(0, "ab", 0, 10)[0], in_shard(1, "xy", 0, 9000)[0])
    follower.take(*in_shard(1, "cd", 5000, 5001))
    assert (follower.weight("a", "b"), follower.weight("x", "y")) == (1, 5000 - 1200)
