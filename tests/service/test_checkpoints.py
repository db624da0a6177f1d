import json

import numpy as np
import pytest
import redis

from scripts import brokers
from tidewalk import EvolvingGraph
from tidewalk.core.state import LiveArray, State
from tidewalk.errors import Halt
from tidewalk.storage.journal import Place
from tidewalk.storage.redis import delta, writer
from tidewalk.storage.redis.checkpoints import Checkpoints
from tidewalk.storage.redis.layout import Unreadable
from tidewalk.storage.redis.pages import CHUNK_BYTES

PADDED = np.dtype([("slot", "i1"), ("place", "f8", (3,))], align=True)
HEAD = "tidewalk:net:checkpoints"


@pytest.fixture(scope="module")
def server(local_programs, tmp_path_factory):
    """A Redis of these tests' own, whose counters and memory nobody else moves."""
    with brokers.Redis(tmp_path_factory.mktemp("checkpoints") / "redis") as server:
        yield server


@pytest.fixture
def client(server):
    with redis.Redis.from_url(server.address) as client:
        yield client
        client.config_set("maxmemory", 0)
        client.flushall()


@pytest.fixture
def checkpoints(client):
    return Checkpoints(client, "net")


@pytest.fixture
def interrupt(monkeypatch):
    """`interrupt(action)` runs the action in the next save, between two of its transactions."""
    monkeypatch.setattr(writer, "_TRANSACTION_BYTES", 1)
    flush, actions = writer.HashWriter.flush, []

    def flush_and_act(self):
        flush(self)
        if actions:
            actions.pop()()

    monkeypatch.setattr(writer.HashWriter, "flush", flush_and_act)
    return actions.append


def state(number):
    """States of different numbers differ in a few pages of one array, and in all of another."""
    large = np.arange(5 * CHUNK_BYTES + 1, dtype=np.uint32)
    large[::5000] = number
    arrays = {
        "large": large,
        "rewritten": np.full(2 * CHUNK_BYTES + 1, number, np.uint8),
        "padded": np.ones(3, PADDED),
        "empty": np.zeros((0, 4)),
    }
    return State({"number": number}, arrays)


def save(checkpoints, number):
    return checkpoints.save(state(number), Place(offset=number))


def assert_same(loaded, saved):
    assert (loaded.meta, loaded.arrays.keys()) == (saved.meta, saved.arrays.keys())
    for name, array in saved.arrays.items():
        np.testing.assert_array_equal(loaded.arrays[name], array, strict=True)


def numbers(client):
    """The number of each kept checkpoint as a newcomer loads it, or None if it does not load."""
    reader = Checkpoints(client, "net")
    states = [reader.load(manifest) for manifest in reader.manifests()]
    for loaded in filter(None, states):
        assert_same(loaded, state(loaded.meta["number"]))
    return [loaded and loaded.meta["number"] for loaded in states]


def recovered(client):
    checkpoints = Checkpoints(client, "net")
    return checkpoints, checkpoints.load(checkpoints.manifests()[0])


def hash_key(checkpoints):
    return f"tidewalk:net:{checkpoints.manifests()[0]['hash']}:chunks"


def contents(client):
    hashes = client.keys("tidewalk:net:*:chunks")
    return {(key, field): value for key in hashes for field, value in client.hgetall(key).items()}


def bytes_sent(client, checkpoints, state):
    """All that Redis receives for one save, by its own count."""
    before = client.info("stats")["total_net_input_bytes"]
    assert checkpoints.save(state, Place())
    return client.info("stats")["total_net_input_bytes"] - before


def test_two_generations_stay_for_good_and_load_as_they_were_saved(client, checkpoints):
    for number in range(4):
        assert save(checkpoints, number)
    assert numbers(client) == [3, 2]
    assert [client.ttl(key) for key in client.scan_iter()] == [-1] * 2
    checkpoints.clear()
    assert client.keys() == []


def changed(arrays, generator):
    """The arrays after one has been added, dropped, resized, retyped or partly overwritten."""
    arrays, name = dict(arrays), f"part/{generator.integers(3)}"
    old = arrays.get(name, np.zeros(0, np.uint8)).view(np.uint8)
    size = generator.choice([0, 1, 256, CHUNK_BYTES, 2 * CHUNK_BYTES + 8, len(old) + 3, 200_000])
    match generator.choice(["drop", "resize", "retype", "touch"], p=[0.03, 0.15, 0.02, 0.8]):
        case "drop":
            arrays.pop(name, None)
        case "retype":
            arrays[name] = old.view(np.int8)
        case "touch" if len(old):
            arrays[name] = old.copy()
            arrays[name][generator.integers(len(old), size=generator.choice([1, 20, 200]))] += 1
        case _:
            arrays[name] = np.append(old, generator.integers(256, size=size, dtype=np.uint8))[:size]
    return arrays


@pytest.mark.parametrize("seed", range(3))
def test_any_changes_and_recoveries_leave_both_checkpoints_whole_and_nothing_else(client, seed):
    generator, checkpoints, saved = np.random.default_rng(seed), Checkpoints(client, "net"), []
    for number in range(150):
        saved = [State({}, changed(saved[0].arrays if saved else {}, generator)), *saved[:1]]
        assert checkpoints.save(saved[0], Place(offset=number))
        reader = Checkpoints(client, "net")
        for manifest, expected in zip(reader.manifests(), saved, strict=True):
            assert_same(reader.load(manifest), expected)
        sizes = [sum(array.nbytes for array in each.arrays.values()) for each in saved]
        assert sum(map(len, contents(client).values())) < 2.8 * max(sizes) + 5000
        if generator.random() < 0.1:
            checkpoints, _ = recovered(client)
    assert len({manifest["hash"] for manifest in checkpoints.manifests()}) == 1
    for number in (150, 151, 152):
        checkpoints.save(State({}, {}), Place(offset=number))
    assert len(contents(client)) == 2  # the catalogs


def test_after_one_edge_changes_a_checkpoint_writes_under_a_twentieth(
    client, checkpoints, long_run
):
    """The long run has the default options, and the short one a state a quarter as large."""
    graph = EvolvingGraph(**{} if long_run else {"walks_per_node": 10, "dimensions": 32})
    edges = np.random.default_rng(0).integers(100_000, size=(500_000, 2))
    graph.add_nodes([str(node) for node in range(100_000)])
    graph.add_edges(edges)
    graph.refresh()
    first = bytes_sent(client, checkpoints, graph.state(with_index=True))
    for node, recovers in enumerate((False, True)):
        source, target = edges[node].tolist()
        for event in (
            {"source": node, "target": 50},
            {"source": source, "target": target, "op": "delete"},
            {"source": node, "target": f"new{node}"},
        ):
            if recovers:
                checkpoints, loaded = recovered(client)
                graph = EvolvingGraph.from_state(loaded)
            graph.apply([event])
            assert len(graph.refresh()) > 100
            latest = graph.state(with_index=True)
            sent = bytes_sent(client, checkpoints, latest)
            print(f"{sent:,} of {first:,} bytes: {event}, after a recovery: {recovers}")
            assert sent < 0.05 * first
    assert_same(recovered(client)[1], latest)


def frozen(array):
    array.flags.writeable = False
    return array


def test_a_read_only_array_that_was_saved_before_is_not_looked_at(client, checkpoints, monkeypatch):
    blocks = {f"block.{n}": frozen(np.full(500, n)) for n in range(3001)}
    checkpoints.save(State({}, dict(list(blocks.items())[:-1])), Place())
    del blocks["block.0"]
    blocks["block.1"] = frozen(np.full(500, -1))  # another object under a known name
    looked_at, bytes_of = [], delta.bytes_of
    monkeypatch.setattr(
        delta, "bytes_of", lambda array: looked_at.append(array[0]) or bytes_of(array)
    )
    assert bytes_sent(client, checkpoints, State({}, blocks)) < 20 * len(blocks)
    assert looked_at == [-1, 3000]
    assert_same(recovered(client)[1], State({}, blocks))


def test_an_array_that_was_writable_at_either_save_is_compared(client, checkpoints):
    array = np.zeros(1000)
    for read_only in (False, False, True, False):
        array.flags.writeable = True
        array += 1
        array.flags.writeable = not read_only
        checkpoints.save(State({}, {"array": array}), Place())
        assert_same(recovered(client)[1], State({}, {"array": array}))


@pytest.mark.parametrize("earlier_saves", [0, 2])
def test_a_former_owner_cannot_touch_its_successors_checkpoint(
    client, checkpoints, interrupt, earlier_saves
):
    for number in range(earlier_saves):
        save(checkpoints, number)
    successor, left = recovered(client)[0] if earlier_saves else Checkpoints(client, "net"), []
    interrupt(lambda: (save(successor, 20), left.append(contents(client))))
    assert not save(checkpoints, 10)
    assert not save(checkpoints, 11)
    assert left == [contents(client)]
    assert numbers(client) == ([20, 1] if earlier_saves else [20])


@pytest.mark.parametrize("earlier_saves", [1, 2])
def test_a_writer_that_dies_spoils_nothing_and_its_successor_clears_up(
    client, checkpoints, interrupt, earlier_saves
):
    def die():
        raise SystemExit

    for number in range(earlier_saves):
        save(checkpoints, number)
    interrupt(die)
    with pytest.raises(SystemExit):
        save(checkpoints, 5)
    assert numbers(client) == [earlier_saves - 1]
    abandoned = f"/{json.loads(client.get(HEAD))['version']}".encode()
    assert any(field.endswith(abandoned) for _, field in contents(client))
    assert save(recovered(client)[0], 6)
    assert numbers(client) == [6, earlier_saves - 1]
    assert not any(field.endswith(abandoned) for _, field in contents(client))


@pytest.mark.parametrize("builds_on_the_last", [True, False])
def test_a_save_that_fills_redis_gives_the_memory_back(
    client, checkpoints, interrupt, builds_on_the_last
):
    save(checkpoints, 1)
    before, saver = (
        contents(client),
        checkpoints if builds_on_the_last else Checkpoints(client, "net"),
    )
    interrupt(lambda: client.config_set("maxmemory", 1))
    with pytest.raises(redis.RedisError, match="maxmemory"):
        save(saver, 2)
    assert contents(client) == before
    client.config_set("maxmemory", 0)
    assert save(saver, 3)
    assert numbers(client) == [3, 1]


LOSSES = {
    "a field": lambda client, key: client.hdel(key, "large/17/1"),
    "the hash": lambda client, key: client.delete(key),
    "the head": lambda client, key: client.delete(HEAD),
    "the head's sense": lambda client, key: client.set(HEAD, "{"),
    "everything": lambda client, key: client.flushall(),
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("during_a_save", [False, True])
def test_after_redis_loses_something_the_next_checkpoint_is_whole(
    client, checkpoints, interrupt, loss, during_a_save
):
    save(checkpoints, 1)
    key = hash_key(checkpoints)
    if during_a_save:
        interrupt(lambda: LOSSES[loss](client, key))
        assert not save(checkpoints, 2)
    else:
        LOSSES[loss](client, key)
    assert not any(numbers(client))
    assert save(checkpoints, 3)
    assert numbers(client)[0] == 3
    assert save(checkpoints, 4)
    assert numbers(client) == [4, 3]
    assert len(client.keys()) == 2


def test_after_redis_is_rolled_back_the_next_checkpoint_is_whole(client, checkpoints):
    save(checkpoints, 1)
    snapshot = {key: client.dump(key) for key in client.scan_iter()}
    save(checkpoints, 2)
    save(checkpoints, 3)
    for key, value in snapshot.items():
        client.restore(key, 0, value, replace=True)
    assert save(checkpoints, 4)
    assert numbers(client) == [4, 1]


def test_no_damage_to_any_field_goes_unnoticed(client, checkpoints):
    for number in (1, 2):
        save(checkpoints, number)
    for (key, field), value in contents(client).items():
        if not value:
            continue
        flipped = [
            value[:at] + bytes([value[at] ^ 1]) + value[at + 1 :] for at in (0, len(value) // 2)
        ]
        for damaged in (*flipped, value[:-1], b""):
            client.hset(key, field, damaged)
            assert None in numbers(client), field
        client.hset(key, field, value)
    assert numbers(client) == [2, 1]


def test_damage_that_a_reader_finds_is_not_handed_on_to_the_next_checkpoint(client, checkpoints):
    save(checkpoints, 1)
    client.hset(hash_key(checkpoints), "large/17/1", b"\7" * CHUNK_BYTES)
    with pytest.raises(Unreadable):
        Checkpoints(client, "net").read(
            checkpoints.manifests()[0], lambda reader: reader.read("large", 0, 5 * CHUNK_BYTES)
        )
    save(checkpoints, 2)
    save(checkpoints, 3)
    assert numbers(client) == [3, 2]
    assert len(client.keys()) == 2


def test_a_later_format_is_refused_by_name(client, checkpoints):
    client.set(HEAD, json.dumps({"format": 3, "kept": []}))
    with pytest.raises(Halt, match="format 3; upgrade"):
        save(checkpoints, 1)


@pytest.mark.parametrize("earlier_saves", [0, 1])
def test_a_live_array_may_change_during_a_save(client, checkpoints, interrupt, earlier_saves):
    content = np.zeros(3 * CHUNK_BYTES + 1, np.uint8)
    live = State({}, {"live": content.view(LiveArray)})
    for _ in range(earlier_saves):
        assert checkpoints.save(live, Place())
    content[::CHUNK_BYTES] = 1
    interrupt(lambda: content[::5000].fill(2))
    assert checkpoints.save(live, Place())
    mixed = recovered(client)[1].arrays["live"]
    assert (mixed[0], mixed[190_000]) == (1, 2)
    assert checkpoints.save(live, Place())
    assert_same(recovered(client)[1], State({}, {"live": content}))
