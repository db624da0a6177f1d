import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tidewalk.errors import InputError
from tidewalk.space.contact_list import ContactSweep, sweep_contacts
from tidewalk.space.sweep import stage
from tidewalk.space.tables import Results

from . import oracle
from .drive import assert_sweep_is_right, rows, sorted_tables

NODE = st.integers(0, 11)
CONTACTS = st.lists(
    st.tuples(NODE, NODE, st.integers(0, 6), st.integers(1, 3)).filter(lambda c: c[0] != c[1]),
    min_size=8,
    max_size=45,
).map(lambda drawn: [(a, b, start, start + length) for a, b, start, length in drawn])


def sweep(contacts):
    return sweep_contacts(*map(list, zip(*contacts, strict=True)), triangles=True)


@settings(max_examples=250)
@given(CONTACTS)
def test_many_changes_at_one_instant_equal_the_oracle_in_either_order(contacts):
    results = sweep(contacts)
    pairs = {frozenset(contact[:2]) for contact in contacts}
    assert sorted(rows(results.contacts)) == sorted(
        (*sorted(pair), *span)
        for pair in pairs
        for span in oracle.merged(c[2:] for c in contacts if set(c[:2]) == pair)
    )
    assert_sweep_is_right(results)
    assert sorted_tables(sweep(contacts[::-1])) == sorted_tables(results)


def test_the_larger_piece_keeps_the_id_and_equal_pieces_go_by_node_id():
    chain = [("e", "d", 0, 3), ("d", "c", 0, 2), ("c", "b", 0, 3), ("b", "a", 0, 1)]
    assert sorted(rows(sweep(chain).memberships)) == [
        ("a", 1, 0, 1),
        ("b", 1, 0, 3),
        ("c", 1, 0, 3),
        ("d", 1, 0, 2),
        ("d", 2, 2, 3),
        ("e", 1, 0, 2),
        ("e", 2, 2, 3),
    ]


def test_ids_sort_with_integers_first_and_long_ones_stay_apart():
    stem = "x" * 80
    pairs = [("10", "9"), ("a", "-3"), ("ab", "a"), ("007", "8"), (stem + "1", stem + "2")]
    found = rows(sweep([(*pair, 0, 1) for pair in pairs]).contacts)
    assert [row[:2] for row in found[:4]] == [("-3", "a"), ("8", "007"), ("9", "10"), ("a", "ab")]
    assert set(found[4][:2]) == set(pairs[4])


def test_unusable_rows_are_rejected_with_their_reasons():
    results = sweep(
        [(1, 1, 0, 1), (1, 2, 5, 5), (1, 2, 0, 1), (1, None, 0, 1), (1, 3, math.nan, 1)]
    )
    assert rows(results.contacts) == [(1, 2, 0, 1)]
    assert rows(results.rejected) == [
        (0, "a and b are the same id"),
        (1, "the end is not after the start"),
        (3, "the id is blank, or neither a string nor an integer"),
        (4, "the start or the end is blank"),
    ]


def test_a_batch_prolongs_an_open_contact_but_cannot_go_back_before_an_earlier_batch():
    batched = ContactSweep()
    calls = [
        *batched.push([1, 2], [2, 3], [0, 5], [5, 6]),
        *batched.push([2, 1], [1, 3], [5, 4], [8, 9]),
    ]
    results = Results.joined([*calls, *batched.finish()])
    assert rows(results.contacts) == [(1, 2, 0, 8), (2, 3, 5, 6)]
    assert results.rejected["row"].tolist() == [1]


def test_a_ring_whose_links_break_in_turn_stays_whole_for_longer_than_the_marks_last():
    # Every break is searched round the ring, and the marks' 16 bits run out several times.
    start = np.arange(100_000)
    results = sweep_contacts(start % 7, (start + 1) % 7, start, start + 6.5)
    assert results.components["size"].tolist() == [2, 3, 4, 5, 6, 7, 6, 5, 4, 3, 2]
    assert set(results.nodes["triangle_seconds"]) == {0}


def test_an_instant_with_more_rows_than_are_copied_is_not_overwritten_by_the_next():
    a, start = np.tile(np.arange(70_000), 2), np.repeat([0, 2], 70_000)
    results = sweep_contacts(a, a + 70_000, start, start + 1)
    for table in (results.degrees, results.memberships):
        assert np.bincount(table["end"].astype(int)).tolist() == [0, 140_000, 0, 140_000]


def test_no_contacts_give_empty_tables():
    assert not any(table.rows for table in sweep_contacts([], [], [], [], True).values())


def test_columns_of_different_lengths_are_refused():
    with pytest.raises(InputError, match="differ in length"):
        sweep_contacts([1], [2, 3], [0], [1])


@pytest.mark.parametrize("nodes", [30, 60, 400], ids=["over 16 neighbours", "about 8", "few"])
def test_lists_of_any_length_and_a_scout_give_the_oracles_rows(monkeypatch, nodes):
    monkeypatch.setattr(stage, "FAR_BEYOND_CACHE", 0)
    random = np.random.default_rng(nodes)
    a, start = random.integers(0, nodes, 500), random.integers(0, 60, 500)
    b = (a + random.integers(1, nodes, 500)) % nodes
    end = start + 60
    start[:400] = -1  # few instants keep the oracle quick
    end[100:] = 200
    start = start + random.random(500) * (start >= 0)
    assert_sweep_is_right(sweep_contacts(a, b, start, end, triangles=True))
