from hypothesis import given
from hypothesis import strategies as st

from tidewalk.runtime.assignment import assign_networks


@given(st.integers(1, 20), st.lists(st.integers(0, 5), min_size=1, max_size=12))
def test_workers_that_come_and_go_move_only_their_own_networks(count, toggles):
    networks, shares = {f"n{index}" for index in range(count)}, {}
    for worker in map(str, toggles):
        workers = shares.keys() ^ {worker}
        held = {each: shares.get(each, set()) for each in workers}
        joins, shares = worker in workers, assign_networks(dict.fromkeys(workers, networks), held)
        if not workers:
            continue
        assert sorted(name for share in shares.values() for name in share) == sorted(networks)
        assert max(map(len, shares.values())) - min(map(len, shares.values())) <= 1
        for other in workers - {worker}:
            assert shares[other] <= held[other] if joins else shares[other] >= held[other]


def test_a_network_goes_only_to_a_worker_that_has_its_settings():
    known = {"old": {"a"}, "new": {"a", "b", "c"}}
    shares = assign_networks(known, {"old": {"a", "b"}, "new": {"a"}})
    assert shares == {"old": {"a"}, "new": {"b", "c"}}
