"""A segment is a span of one object's motion: a straight line at constant speed."""

import numpy as np

from tidewalk.core.jit import kernel
from tidewalk.core.restoring import StateReader
from tidewalk.errors import LimitError
from tidewalk.space import geodesy
from tidewalk.space.compiled import Array, Point, Record, inner_kernel
from tidewalk.space.options import SpaceOptions
from tidewalk.space.records import MAX_TIME, layout

SEGMENT = layout(
    start="f8", end="f8", x0="f8", y0="f8", z0="f8", x1="f8", y1="f8", z1="f8", slot="u4", kind="u4"
)

MAX_CHORDS = 20_000_000

ONWARD = 0  # goes on from the object's previous segment
FIRST = 1  # the object was absent before it
HELD = 2  # under hold motion: it stands still, with no end until an EXIT comes
EXIT = 3  # an instant, at which the object leaves this place


@inner_kernel
def strictly_after(bound: float, time: float) -> float:
    """`time` if it is after `bound`, and otherwise the first instant that is."""
    return time if time > bound else np.nextafter(bound, np.inf)


@inner_kernel
def position(segment: Record, time: float) -> Point:
    """Exactly the ping at either end, so that neighbouring segments agree to the last bit."""
    x, y, z = point_along(segment, (time - segment["start"]) / (segment["end"] - segment["start"]))
    x1, y1, z1, ended = segment["x1"], segment["y1"], segment["z1"], time >= segment["end"]
    return x1 if ended else x, y1 if ended else y, z1 if ended else z


@inner_kernel
def point_along(segment: Record, share: float) -> Point:
    return (
        segment["x0"] + (segment["x1"] - segment["x0"]) * share,
        segment["y0"] + (segment["y1"] - segment["y0"]) * share,
        segment["z0"] + (segment["z1"] - segment["z0"]) * share,
    )


@inner_kernel
def extent(segment: Record) -> tuple[float, float]:
    """Metres and seconds. A held segment has met everything it will meet at its first instant."""
    dx, dy = segment["x1"] - segment["x0"], segment["y1"] - segment["y0"]
    dz = segment["z1"] - segment["z0"]
    seconds = 0.0 if segment["kind"] == HELD else segment["end"] - segment["start"]
    return np.sqrt(dx * dx + dy * dy + dz * dz), seconds


@kernel
def total_extent(segments: Array) -> tuple[float, float, float]:
    """The sum of the lengths, the sum of the durations, and the greatest length."""
    metres = seconds = longest = 0.0
    for index in range(len(segments)):
        length, duration = extent(segments[index])
        metres += length
        seconds += duration
        longest = max(longest, length)
    return metres, seconds, longest


def corners(segments: Array, side: int) -> Array:
    """Shape (3, n): where the segments start (side 0) or end (side 1)."""
    return np.array([segments[f"{axis}{side}"] for axis in "xyz"])


def following_surface(segments: Array, longest: float) -> Array:
    """The same motion, with each segment over `longest` cut into chords of the Earth's surface."""
    if total_extent(segments)[2] <= longest:
        return segments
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


@kernel
def keep_current(segments: Array, frontier: float) -> int:
    """Move to the front the segments that a later one can still meet, and count them."""
    kept = 0
    for index in range(len(segments)):
        if segments[index]["end"] >= frontier:
            segments[kept] = segments[index]
            kept += 1
    return kept


def read_segments(
    stored: StateReader,
    key: str,
    options: SpaceOptions,
    slot_count: int,
    geographic: bool,
    frontier: float,
) -> Array:
    """Stored segments, which must be all those that reach the frontier."""
    segments = stored.array(key, SEGMENT)
    stored.check_range(segments["slot"], 0, slot_count - 1, "a segment's slot")
    stored.check_range(segments["start"], -MAX_TIME, MAX_TIME, "a segment's start")
    placed = all(geodesy.are_places(corners(segments, side), geographic) for side in (0, 1))
    stored.check(placed, "a segment's position is out of range")
    by_object = segments.take(np.lexsort((segments["start"], segments["slot"])))
    start, end, kind = by_object["start"], by_object["end"], by_object["kind"]
    follows = np.diff(by_object["slot"].astype(np.int64), prepend=-1) == 0
    still = (corners(by_object, 0) == corners(by_object, 1)).all(axis=0)
    if options.motion == "hold":
        held = (kind == HELD) & still & (end == np.inf) & ~follows
        stored.check(held, "a segment is not its object's one held position")
        return segments
    stored.check(np.isin(kind, (ONWARD, FIRST, EXIT)), "a segment is of an unknown kind")
    stored.check_range(end, frontier, MAX_TIME, "a segment's end")
    stored.check_range(end - start, 0, options.max_gap, "a segment's duration")
    stored.check((kind != EXIT) | (still & (start == end)), "an exit moves or takes time")
    previous_end, continues = np.roll(end, 1), follows & (np.roll(kind, 1) != EXIT)
    unbroken = np.where(continues, start == previous_end, ~follows & (start < frontier))
    afresh = ~continues & (~follows | (start > previous_end))
    stored.check(np.where(kind == FIRST, afresh, unbroken), "an object's segments do not join up")
    return segments
