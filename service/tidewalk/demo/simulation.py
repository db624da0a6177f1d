"""The demo's networks: members who drift between circles, and vehicles that travel in convoys."""

import itertools
import math
import random
from collections import deque
from typing import Any

NETWORKS: dict[str, Any] = {
    "graphs": {
        "social": {"dimensions": 32, "walks_per_node": 10},
        "convoys": {"follows": "fleet", "dimensions": 32, "walks_per_node": 20, "walk_length": 10},
    },
    # No vehicle is ever late. By default, totals and the weights of `convoys` would wait a minute.
    "spaces": {"fleet": {"radius": 50, "max_gap": 5, "max_delay": 2, "min_duration": 10}},
}
TICK_SECONDS = 0.5

Event = dict[str, Any]

_CIRCLES = (
    ("heron", "egret", "ibis", "crane"),
    ("otter", "beaver", "vole", "mink"),
    ("orca", "seal", "walrus", "narwhal"),
    ("crab", "prawn", "krill", "lobster"),
    ("trout", "pike", "perch", "carp"),
    ("gull", "tern", "puffin", "petrel"),
    ("newt", "toad", "frog", "axolotl"),
)
_TRAITS = (
    "bold brisk calm deft eager fair fond glad hardy jolly keen kind "
    "lucky merry nimble odd proud quick quiet shy sly spry wary wise"
)
_TIES = 5  # that each member keeps up
_OUTSIDE_SHARE = 0.06
_MOVING_AT_ONCE, _MAX_AWAY = 4, 30

_CONVOYS = "amber birch cedar dune ember fern garnet hazel indigo jade kelp lilac"
_LONERS = 70
_COLUMNS, _ROWS, _BLOCK_METRES = 13, 7, 150
_BRIDGES = (1, 4, 6, 9, 11)  # the columns whose streets cross the river
_SPACING_METRES, _LANE_METRES = 15, 7
_LATITUDE, _LONGITUDE, _METRES_PER_DEGREE = 43.66, -79.39, 111_200


class Social:
    """Members are tied to their own circle. A few at a time move to another, and later return."""

    def __init__(self) -> None:
        self._random = random.Random(0)
        self._home = {
            f"{trait}-{animal}": circle
            for circle, animals in enumerate(_CIRCLES)
            for animal, trait in itertools.product(animals, _TRAITS.split())
        }
        self._members, self._circle = list(self._home), dict(self._home)
        self._appeal = {name: min(self._random.paretovariate(1.5), 12) for name in self._members}
        self._ties: dict[str, deque[str]] = {name: deque() for name in self._members}
        self._moving: deque[str] = deque(maxlen=_MOVING_AT_ONCE)
        self._away: deque[str] = deque()

    def tick(self, now: float) -> list[Event]:
        if not self._moving:
            events = [event for name in self._members for event in self._retie(name)]
            self._move_one()
            return events
        if self._random.random() < 0.3:
            self._move_one()
        restless = self._random.sample(self._members, self._random.randint(4, 12))
        return [event for name in (*self._moving, *restless) for event in self._retie(name)]

    def _move_one(self) -> None:
        if len(self._away) == _MAX_AWAY:
            name = self._away.popleft()
            self._circle[name] = self._home[name]
        else:
            name = self._random.choice(self._members)
            self._circle[name] = self._random.randrange(len(_CIRCLES))
            self._away.append(name)
        self._moving.append(name)
        # It takes over the ties that others kept to it, so that it drops those too.
        for other, ties in self._ties.items():
            if name in ties:
                ties.remove(name)
                self._ties[name].appendleft(other)

    def _retie(self, name: str) -> list[Event]:
        """Make a new tie or more, and drop the oldest ones beyond the usual number."""
        anywhere, ties = self._random.random() < _OUTSIDE_SHARE, self._ties[name]
        strangers = [
            other
            for other in self._members
            if (anywhere or self._circle[other] == self._circle[name])
            and not (other == name or other in ties or name in self._ties[other])
        ]
        if not strangers:
            return []
        wanted = max(_TIES - len(ties), 1)
        appeal = [self._appeal[other] for other in strangers]
        made = dict.fromkeys(self._random.choices(strangers, appeal, k=wanted))
        ties += made
        dropped = [ties.popleft() for _ in range(len(ties) - _TIES)]
        return [{"source": name, "target": other} for other in made] + [
            {"op": "delete", "source": name, "target": other} for other in dropped
        ]


Crossing = tuple[int, int]


def _place(crossing: Crossing) -> complex:
    """Metres east and north. The grid bends with the river that runs above its fourth row."""
    column, row = crossing
    east = column + 0.22 * math.sin(0.9 * row + 0.4 * column)
    north = row + 0.3 * math.sin(0.55 * column) + (0.35 if row > 3 else 0)
    return _BLOCK_METRES * complex(east, north)


def _streets() -> dict[Crossing, list[Crossing]]:
    crossings = list(itertools.product(range(_COLUMNS), range(_ROWS)))
    eastward = [((x, y), (x + 1, y)) for x, y in crossings if y % 3 == 0 or (x + 2 * y) % 5]
    northward = [((x, y), (x, y + 1)) for x, y in crossings if y != 3 or x in _BRIDGES]
    avenues = [((x, y), (x + 1, y + 1)) for x, y in crossings if x - y in (1, 6) and y != 3]
    streets: dict[Crossing, list[Crossing]] = {crossing: [] for crossing in crossings}
    for start, end in (*eastward, *northward, *avenues):
        if end in streets:
            streets[start].append(end)
            streets[end].append(start)
    return streets


_STREETS = _streets()


class _Party:
    """Vehicles in two staggered files, on a route that is made up crossing by crossing."""

    def __init__(self, names: list[str], chance: random.Random) -> None:
        self._names, self._random = names, chance
        self._lane = _LANE_METRES if len(names) > 1 else 0
        self._speed = chance.uniform(14, 26)
        start = chance.choice(list(_STREETS))
        self._route = deque([start, chance.choice(_STREETS[start])])
        self._travelled = chance.uniform(0, _BLOCK_METRES)  # by the last vehicle, along the route

    def drive(self, seconds: float) -> dict[str, complex]:
        self._travelled += self._speed * seconds
        while self._travelled > (length := abs(self._leg(0)[1])):
            self._travelled -= length
            self._leg(1)
            self._route.popleft()
        return {
            name: self._at(self._travelled + rank * _SPACING_METRES, (-1) ** rank * self._lane)
            for rank, name in enumerate(reversed(self._names))
        }

    def _at(self, metres: float, aside: float) -> complex:
        for index in itertools.count():
            start, way = self._leg(index)
            if metres <= abs(way):
                break
            metres -= abs(way)
        return start + way / abs(way) * complex(metres, aside)

    def _leg(self, index: int) -> tuple[complex, complex]:
        """Where a leg of the route starts, and the way to its end."""
        route = self._route
        while len(route) < index + 2:
            onward = [crossing for crossing in _STREETS[route[-1]] if crossing != route[-2]]
            route.append(self._random.choice(onward or [route[-2]]))
        start = _place(route[index])
        return start, _place(route[index + 1]) - start


class Fleet:
    """Convoys and lone taxis in an invented town. Only the ids tell who belongs together."""

    def __init__(self) -> None:
        chance = random.Random(0)
        convoys = [
            [f"{convoy}-{number + 1}" for number in range(chance.randint(8, 13))]
            for convoy in _CONVOYS.split()
        ]
        loners = [[f"taxi-{number + 1}"] for number in range(_LONERS)]
        self._parties = [_Party(names, chance) for names in (*convoys, *loners)]
        self._time: float | None = None

    def tick(self, now: float) -> list[Event]:
        seconds, self._time = now - (self._time or now), now
        shrink = math.cos(math.radians(_LATITUDE))
        return [
            {
                "id": name,
                "time": now,
                "lat": round(_LATITUDE + place.imag / _METRES_PER_DEGREE, 6),
                "lon": round(_LONGITUDE + place.real / _METRES_PER_DEGREE / shrink, 6),
            }
            for party in self._parties
            for name, place in party.drive(seconds).items()
        ]


def simulations() -> dict[str, Social | Fleet]:
    """Each gives its network's next events on every `tick`, given the time."""
    return {"social": Social(), "fleet": Fleet()}
