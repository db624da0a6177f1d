import numpy as np
import pytest
from pyproj import Geod, Transformer

from tidewalk.space.geodesy import to_points

from .drive import assert_close, rows, run, wanderers

EARTH = Geod(ellps="WGS84")
AXES = ("lat", "lon")
PLACES = {
    "Toronto": (43.7, -79.4),
    "the antimeridian": (-16.5, 180),
    "the north pole": (90, 0),
    "the south pole": (-89.9999, 120),
    "the equator": (0, 10),
    "an edge of the grid's cube": (0.0001, 45),
    "a corner of the grid's cube": (35.446011, -135),
}
each_place = pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)


def moved(place, azimuth, metres):
    lon, lat, _ = EARTH.fwd(place[1], place[0], azimuth, metres)
    return lat, lon


@each_place
@pytest.mark.parametrize("radius", [1.5, 200, 50_000])
def test_the_radius_is_pyprojs_distance_to_a_part_in_a_million(place, radius):
    for azimuth in (0, 50, 90, 200):
        inside, outside = (moved(place, azimuth, radius * (1 + e)) for e in (-1e-6, 1e-6))
        for other, count in ((inside, 1), (outside, 0)):
            pings = [(name, t, *at) for t in (0, 1) for name, at in ((1, place), (2, other))]
            assert run(pings, axes=AXES, radius=radius, max_gap=1).contacts.rows == count


@each_place
@pytest.mark.parametrize("motion", ["linear", "hold"])
def test_a_fleet_anywhere_on_earth_has_the_contacts_of_its_plan(place, motion):
    plan = list({ping[:2]: ping for ping in wanderers(2, count=20)}.values())
    on_earth = [
        (
            name,
            time,
            *moved(place, np.degrees(np.arctan2(x - 30, y - 30)), np.hypot(x - 30, y - 30)),
        )
        for name, time, x, y in plan
    ]
    options = {"radius": 10, "max_gap": 4, "motion": motion}
    expected = sorted(rows(run(plan, **options).contacts))
    assert_close(sorted(rows(run(on_earth, axes=AXES, **options).contacts)), expected, 1e-4)


def test_a_long_span_follows_the_surface_and_meets_what_lies_on_the_way():
    start = (50.0, -30.0)
    buoy, end = moved(start, 70, 40_000), moved(start, 70, 100_000)
    pings = [("plane", 0, *start), ("buoy", 0, *buoy), ("plane", 400, *end), ("buoy", 400, *buoy)]
    results = run(pings, axes=AXES, radius=50, max_gap=400)
    assert_close(rows(results.contacts), [("buoy", "plane", 159.8, 160.2)], 0.002)
    place = results.places["lat"][0], results.places["lon"][0]
    assert place == pytest.approx(moved(start, 70, 39_975), abs=1e-5)


def test_points_are_pyprojs_to_ten_nanometres_all_over_the_earth():
    lat, lon = np.meshgrid(np.linspace(-90, 90, 145), np.linspace(-180, 180, 289))
    lat, lon = lat.ravel(), lon.ravel()
    expected = Transformer.from_crs("EPSG:4979", "EPSG:4978").transform(lat, lon, 0 * lat)
    assert np.abs(to_points(lat, lon, geographic=True) - expected).max() < 1e-8
