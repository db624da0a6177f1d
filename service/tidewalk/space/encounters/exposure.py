"""Follows each pair's exposure: its time in contact within a rolling window.

The exposure rises only during a contact, and falls only between contacts. So a contact's start
tells when it would confirm an encounter, and its end tells when that encounter would end.

Exposure is counted in whole microseconds. Those add up exactly, so a contact from 0.1 to 0.3 lasts
0.2 seconds, and a sum that is taken afresh equals the one that was kept up.
"""

from typing import NamedTuple

import numpy as np

from tidewalk.core.jit import helper_kernel, kernel
from tidewalk.space.compiled import Array, Record, inner_kernel
from tidewalk.space.contacts.details import pair_key
from tidewalk.space.encounters.ledger import (
    ENCOUNTER,
    NONE,
    Ledger,
    admit_pair,
    append,
    clear,
    drop_first,
    find_pair,
    in_contact,
    length,
    microseconds,
    prefetch_pairs,
)
from tidewalk.space.records import layout

# The microsecond at which to look again at a row of the ledger's pairs.
TIMER = layout(time="f8", pair="i8")

_WRITTEN = layout(events="i8", timers="i8")


class Threshold(NamedTuple):
    """`min_duration` and `within` in microseconds. Unless `rolling`, each contact stands alone."""

    least: float
    window: float
    rolling: bool


class Outbox(NamedTuple):
    """Where a kernel writes the encounters that start or end, and the timers that it sets."""

    events: Array
    timers: Array
    written: Array

    @classmethod
    def with_room(cls, count: int) -> "Outbox":
        """Room for all that so many contacts, spans or timers can cause."""
        return cls(np.empty(2 * count, ENCOUNTER), np.empty(count, TIMER), np.zeros(1, _WRITTEN))


@kernel
def apply_contacts(ledger: Ledger, threshold: Threshold, contacts: Array, outbox: Outbox) -> None:
    """Take starts and ends, of which each pair's are in time order."""
    for index in range(len(contacts)):
        soon, later = _rows_ahead(index, len(contacts))
        prefetch_pairs(ledger, pair_key(contacts[soon]), pair_key(contacts[later]))
        contact = contacts[index]
        row = admit_pair(ledger, pair_key(contact))
        pair = ledger.pairs[row]
        if contact["end"] == np.inf:
            if pair["due"] < microseconds(contact["start"]):
                _end_encounter(ledger, row, outbox)
            append(ledger, pair, contact)
            _plan_confirmation(ledger, threshold, pair)
            _confirm_by(ledger, row, contact["start"], outbox)
            continue
        _confirm_by(ledger, row, contact["end"], outbox)
        append(ledger, pair, contact)
        if pair["in_encounter"]:
            _count(ledger.encounters[row], contact)
        _plan_lapse(ledger, threshold, row, outbox)
        if not threshold.rolling:
            _end_encounter(ledger, row, outbox)
            clear(pair)


@kernel
def apply_spans(ledger: Ledger, spans: Array, outbox: Outbox) -> None:
    """Confirm the encounters whose open contacts are now known to last long enough."""
    for index in range(len(spans)):
        soon, later = _rows_ahead(index, len(spans))
        prefetch_pairs(ledger, spans[soon]["pair"], spans[later]["pair"])
        row = find_pair(ledger, spans[index]["pair"])
        due = row != NONE and _is_due(ledger.pairs[row], spans[index]["until"])
        if due and in_contact(ledger, ledger.pairs[row]):
            _start_encounter(ledger, row, outbox)


@inner_kernel
def _rows_ahead(row: int, count: int) -> tuple[int, int]:
    return min(row + 8, count - 1), min(row + 16, count - 1)


@kernel
def apply_timers(ledger: Ledger, threshold: Threshold, timers: Array, outbox: Outbox) -> None:
    """End the encounters, or clear the lists, of pairs that have not met since these were set."""
    for index in range(len(timers)):
        row = timers[index]["pair"]
        pair = ledger.pairs[row]
        if pair["due"] != timers[index]["time"] or in_contact(ledger, pair):
            continue
        if pair["in_encounter"]:
            _end_encounter(ledger, row, outbox)
            _plan_lapse(ledger, threshold, row, outbox)
        else:
            clear(pair)


@kernel
def fill(
    ledger: Ledger, threshold: Threshold, contacts: Array, encounters: Array, outbox: Outbox
) -> None:
    """Fill a new ledger with another's contacts and open encounters, and set its timers."""
    for index in range(len(contacts)):
        row = admit_pair(ledger, pair_key(contacts[index]))
        append(ledger, ledger.pairs[row], contacts[index])
    for index in range(len(encounters)):
        row = find_pair(ledger, pair_key(encounters[index]))
        ledger.encounters[row], ledger.pairs[row]["in_encounter"] = encounters[index], True
    for row in range(ledger.used[0]["pairs"]):
        if in_contact(ledger, ledger.pairs[row]):
            _plan_confirmation(ledger, threshold, ledger.pairs[row])
        else:
            _plan_lapse(ledger, threshold, row, outbox)


@inner_kernel
def _plan_confirmation(ledger: Ledger, threshold: Threshold, pair: Record) -> None:
    """Work out when the pair's open contact will confirm an encounter, if it lasts."""
    start = microseconds(ledger.contacts[pair["last"]]["start"])
    while not pair["in_encounter"]:
        pair["due"] = start + threshold.least - pair["exposure"]
        oldest = microseconds(ledger.contacts[pair["first"]]["start"])
        if pair["first"] == pair["last"] or pair["due"] - threshold.window <= oldest:
            return
        # While a contact slides out of the window the exposure stands still, so it is of no use.
        drop_first(ledger, pair)


@inner_kernel
def _plan_lapse(ledger: Ledger, threshold: Threshold, row: int, outbox: Outbox) -> None:
    """Work out when the pair's encounter will end, or else when its list will no longer count."""
    pair, contacts = ledger.pairs[row], ledger.contacts
    if pair["in_encounter"]:
        # It lasts until the latest `least` microseconds of contact begin to leave the window.
        while (
            pair["first"] != pair["last"]
            and pair["exposure"] - length(contacts[pair["first"]]) >= threshold.least
        ):
            drop_first(ledger, pair)
        surplus = pair["exposure"] - threshold.least
        pair["due"] = microseconds(contacts[pair["first"]]["start"]) + surplus + threshold.window
    else:
        pair["due"] = microseconds(contacts[pair["last"]]["end"]) + threshold.window
    if threshold.rolling:
        timer = outbox.timers[outbox.written[0]["timers"]]
        timer["time"], timer["pair"] = pair["due"], row
        outbox.written[0]["timers"] += 1


@inner_kernel
def _confirm_by(ledger: Ledger, row: int, time: float, outbox: Outbox) -> None:
    """Start an encounter if the pair's open contact, which lasts until `time`, confirms one."""
    if _is_due(ledger.pairs[row], time):
        _start_encounter(ledger, row, outbox)


@inner_kernel
def _is_due(pair: Record, time: float) -> bool:
    return bool((pair["in_encounter"] == 0) & (pair["due"] <= microseconds(time)))


@helper_kernel
def _start_encounter(ledger: Ledger, row: int, outbox: Outbox) -> None:
    pair, encounter = ledger.pairs[row], ledger.encounters[row]
    first = ledger.contacts[pair["first"]]
    encounter["a"], encounter["b"] = first["a"], first["b"]
    encounter["label_a"], encounter["label_b"] = first["label_a"], first["label_b"]
    encounter["x"], encounter["y"], encounter["z"] = first["x"], first["y"], first["z"]
    encounter["start"], encounter["end"], encounter["seconds"] = first["start"], np.inf, 0.0
    encounter["confirmed"] = _seconds(pair["due"], ledger.contacts[pair["last"]]["start"])
    encounter["min_distance"], encounter["closest_time"], encounter["ended_by"] = 0.0, 0.0, 0
    index = pair["first"]
    while index != pair["last"]:
        _count(encounter, ledger.contacts[index])
        index = ledger.following[index]
    pair["in_encounter"] = True
    _report(encounter, outbox)


@inner_kernel
def _count(encounter: Record, contact: Record) -> None:
    """Count a contact that has ended towards an encounter."""
    if encounter["seconds"] == 0 or contact["min_distance"] < encounter["min_distance"]:
        encounter["min_distance"] = contact["min_distance"]
        encounter["closest_time"] = contact["closest_time"]
    encounter["seconds"] += contact["end"] - contact["start"]
    encounter["ended_by"] = contact["ended_by"]


@inner_kernel
def _end_encounter(ledger: Ledger, row: int, outbox: Outbox) -> None:
    """End the pair's encounter, if it has one, at the time that was planned."""
    pair, encounter = ledger.pairs[row], ledger.encounters[row]
    if pair["in_encounter"]:
        encounter["end"] = _seconds(pair["due"], ledger.contacts[pair["last"]]["end"])
        pair["in_encounter"] = False
        _report(encounter, outbox)


@inner_kernel
def _report(encounter: Record, outbox: Outbox) -> None:
    outbox.events[outbox.written[0]["events"]] = encounter
    outbox.written[0]["events"] += 1


@inner_kernel
def _seconds(instant: float, near: float) -> float:
    """A microsecond in seconds again, plus the fraction of one that rounding took off `near`."""
    return instant / 1e6 + (near - microseconds(near) / 1e6)
