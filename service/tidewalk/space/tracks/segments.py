"""A segment is a span of one object's motion: a straight line at constant speed."""

from typing import NamedTuple

import numpy as np

from tidewalk.core.intrinsics import widen
from tidewalk.core.jit import kernel
from tidewalk.core.restoring import StateReader
from tidewalk.errors import LimitError
from tidewalk.space import geodesy
from tidewalk.space.compiled import Array, Point, Record, copy_record, inner_kernel, least
from tidewalk.space.records import MAX_TIME, layout

# The label takes the three bytes that `kind` leaves. `label_of` reads it.
SEGMENT = layout(
    **dict.fromkeys(("start", "end", "x0", "y0", "z0", "x1", "y1", "z1"), "f8"),
    slot="u4",
    label_low="u2",
    label_high="u1",
    kind="u1",
)
_NO_SEGMENTS = np.zeros(0, SEGMENT)

MAX_CHORDS = 20_000_000

ONWARD = 0  # goes on from the object's previous segment
FIRST = 1  # the object was absent before it
EXIT = 3  # an instant, at which the object leaves this place
RULED_OUT = 32  # a flag that goes with EXIT or LEAVES: it leaves because of a rule

# Under hold motion an object stands at corner 0, and corner 1 is where it is from the end on.
# These are flags, and go with ONWARD (it was at this place before) or FIRST.
HELD = 4
LEAVES = 8  # it is absent from the end on
UNFINISHED = 16  # it ends at a watermark; the object's next segment covers that instant again

_LINEAR_KINDS = [ONWARD, FIRST, EXIT, EXIT | RULED_OUT]
_HELD_ENDS = (0, LEAVES, LEAVES | RULED_OUT, UNFINISHED)
_HELD_KINDS = [HELD | start | end for start in (ONWARD, FIRST) for end in _HELD_ENDS]


@inner_kernel
def label_of(segment: Record) -> int:
    return widen(segment["label_high"]) << 16 | widen(segment["label_low"])


@inner_kernel
def is_exit(segment: Record) -> bool:
    return bool(segment["kind"] & EXIT == EXIT)


@inner_kernel
def strictly_after(bound: float, time: float) -> float:
    """`time` if it is after `bound`, and otherwise the first instant that is."""
    return time if time > bound else np.nextafter(bound, np.inf)


@inner_kernel
def point_along(segment: Record, share: float) -> Point:
    share *= segment["kind"] & HELD == 0
    return (
        segment["x0"] + (segment["x1"] - segment["x0"]) * share,
        segment["y0"] + (segment["y1"] - segment["y0"]) * share,
        segment["z0"] + (segment["z1"] - segment["z0"]) * share,
    )


@inner_kernel
def extent(segment: Record) -> tuple[float, float]:
    """The metres travelled, and the seconds that this takes."""
    dx, dy = segment["x1"] - segment["x0"], segment["y1"] - segment["y0"]
    dz = segment["z1"] - segment["z0"]
    metres = np.sqrt(dx * dx + dy * dy + dz * dz) * (segment["kind"] & HELD == 0)
    return metres, segment["end"] - segment["start"]


class Extent(NamedTuple):
    """The measures of many segments, taken in one pass."""

    segments: int
    metres: float
    seconds: float
    start: float
    first_exit: float

    @classmethod
    def of(cls, segments: Array, copies: Array = _NO_SEGMENTS) -> "Extent":
        """The same pass fills `copies`, if that is as long."""
        return cls(len(segments), *_measure(segments, copies))


@kernel
def _measure(segments: Array, copies: Array) -> tuple[float, float, float, float]:
    metres = seconds = 0.0
    start = first_exit = np.inf
    for index in range(len(segments)):
        length, duration = extent(segments[index])
        metres += length
        seconds += duration
        start = least(segments[index]["start"], start)
        if len(copies) == len(segments):
            copy_record(copies[index], segments[index])
        if duration == 0:
            first_exit = min(first_exit, segments[index]["start"])
    return metres, seconds, start, first_exit


def corners(segments: Array, side: int) -> Array:
    """Shape (3, n): where the segments start (side 0) or end (side 1)."""
    return np.array([segments[f"{axis}{side}"] for axis in "xyz"])


def following_surface(segments: Array, longest: float) -> Array:
    """The same motion, with each segment over `longest` cut into chords of the Earth's surface."""
    lengths = np.linalg.norm(corners(segments, 1) - corners(segments, 0), axis=0)
    milliseconds = (segments["end"] - segments["start"]) * 1000
    counts = np.minimum(np.ceil(lengths / longest), milliseconds).clip(min=1).astype(np.int64)
    if counts.sum() - len(segments) > MAX_CHORDS:
        raise LimitError(
            f"following these spans round the Earth takes over {MAX_CHORDS:,} chords at once; "
            "lower max_gap or max_speed, or raise radius"
        )
    chords = segments.take(np.repeat(np.arange(len(segments)), counts))
    ranks = np.arange(len(chords)) - np.repeat(np.cumsum(counts) - counts, counts)
    later = np.flatnonzero(ranks)
    whole, shares = chords.take(later), ranks[later] / np.repeat(counts, counts)[later]
    times = whole["start"] + (whole["end"] - whole["start"]) * shares
    chords["start"][later] = chords["end"][later - 1] = times
    joints = geodesy.along_surface(corners(whole, 0), corners(whole, 1), shares)
    for axis, values in zip("xyz", joints, strict=True):
        chords[f"{axis}0"][later] = chords[f"{axis}1"][later - 1] = values
    chords["kind"][later] = ONWARD
    return chords


def standing(slots: Array, points: Array, labels: Array) -> Array:
    """Segments that hold objects at these points, of shape (3, n), from time 0 on."""
    segments = np.zeros(len(slots), SEGMENT)
    segments["slot"], segments["end"], segments["kind"] = slots, 1.0, HELD | FIRST | UNFINISHED
    segments["label_high"], segments["label_low"] = np.divmod(labels, 1 << 16)
    for axis, values in zip("xyz", points, strict=True):
        segments[f"{axis}0"] = segments[f"{axis}1"] = values
    return segments


def check_segments(
    stored: StateReader,
    segments: Array,
    max_gap: float,
    hold: bool,
    geographic: bool,
    label_count: int,
    latest: Array,
) -> None:
    """Refuse stored segments that cannot be right.

    `latest` has a row for each slot, with the object's last segment before these. It is updated.
    """
    stored.check_range(segments["slot"], 0, len(latest) - 1, "a segment's slot")
    stored.check_range(segments["start"], -MAX_TIME, MAX_TIME, "a segment's start")
    labels = segments["label_high"].astype(np.int32) << 16 | segments["label_low"]
    stored.check_range(labels, 0, label_count - 1, "a segment's label")
    placed = all(geodesy.are_places(corners(segments, side), geographic) for side in (0, 1))
    stored.check(placed, "a segment's position is out of range")
    kind, seconds = segments["kind"], segments["end"] - segments["start"]
    kinds = _HELD_KINDS if hold else _LINEAR_KINDS
    stored.check(np.isin(kind, kinds), "a segment is of an unknown kind")
    rounding = 2 * np.spacing(np.abs(segments["end"]))
    stored.check(seconds <= max_gap + rounding, "a segment lasts too long")
    stored.check(
        np.where(kind & EXIT == EXIT, seconds == 0, seconds > 0), "a segment takes no time"
    )
    stored.check(_join_up(segments, latest), "an object's segments do not join up")


@kernel
def _join_up(segments: Array, latest: Array) -> bool:
    """Whether each segment can follow its object's last. Those between may have been dropped."""
    for index in range(len(segments)):
        segment = segments[index]
        if segment["start"] < np.nextafter(latest[segment["slot"]]["end"], -np.inf):
            return False
        latest[segment["slot"]] = segment
    return True
