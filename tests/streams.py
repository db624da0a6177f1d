"""Pings as messages on partitions, and the contacts that come back as events."""

import zlib
from collections import Counter

SPREADS = {
    "keyed": lambda row, device: zlib.crc32(str(device).encode()),
    "in-turn": lambda row, device: row,
    "sticky": lambda row, device: row // 200,  # as clients spread messages that have no key
}


def as_event(ping):
    return dict(zip(("id", "time", "x", "y"), ping, strict=True))


def contacts_of(events):
    """The sorted (a, b, start, end) of contact events, which must have one start for each end."""
    ends = [(e["a"], e["b"], e["start"], e["time"]) for e in events if e["op"] == "end"]
    starts = Counter((e["a"], e["b"], e["time"]) for e in events if e["op"] == "start")
    assert starts == Counter(end[:3] for end in ends)
    return sorted(ends)
