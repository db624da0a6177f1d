import numpy as np
import pytest

from tidewalk.core.state import State
from tidewalk.storage.journal import Place
from tidewalk.storage.redis.checkpoints import CHUNK_BYTES, Checkpoints

PADDED = np.dtype([("slot", "i1"), ("place", "f8", (3,))], align=True)


def state(number):
    arrays = {
        "large": np.full(20 * CHUNK_BYTES + 1, number, np.uint8),
        "padded": np.ones(3, PADDED),
        "empty": np.zeros((0, 4)),
    }
    return State({"number": number}, arrays)


@pytest.fixture
def checkpoints(site):
    return Checkpoints(site.redis, site.graph())


def numbers(checkpoints):
    return [checkpoints.load(each).meta["number"] for each in checkpoints.manifests()]


def keys(site):
    return site.redis.keys(f"tidewalk:{site.graph()}:*")


def test_two_generations_stay_for_good_and_load_as_they_were_saved(site, checkpoints):
    for number in range(4):
        checkpoints.save(state(number), Place(offset=number), [("node", b"1234")])
    assert numbers(checkpoints) == [3, 2]
    loaded = checkpoints.load(checkpoints.manifests()[0])
    for name, array in state(3).arrays.items():
        np.testing.assert_array_equal(loaded.arrays[name], array, strict=True)
    assert [site.redis.ttl(key) for key in keys(site)] == [-1] * 5
    checkpoints.clear()
    assert keys(site) == []


def test_a_former_owner_cannot_replace_its_successors_checkpoint(site, checkpoints):
    def overtaken():
        checkpoints.save(state(2), Place(offset=20))
        yield "node", b"1234"

    checkpoints.save(state(1), Place(offset=10), overtaken())
    checkpoints.save(state(0), Place(offset=5))
    assert numbers(checkpoints) == [2]
    assert len(keys(site)) == 2


@pytest.mark.parametrize("replacement", [None, b"\7" * CHUNK_BYTES])
def test_a_checkpoint_with_a_missing_or_changed_chunk_does_not_load(site, checkpoints, replacement):
    checkpoints.save(state(1), Place(offset=1))
    (manifest,) = checkpoints.manifests()
    arrays = checkpoints.hash_key(manifest["generation"], "arrays")
    site.redis.hdel(arrays, "large/17")
    if replacement:
        site.redis.hset(arrays, "large/17", replacement)
    assert checkpoints.load(manifest) is None
