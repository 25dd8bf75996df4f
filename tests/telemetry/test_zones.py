import random

import pytest

from infrastructure.errors import InputError
from telemetry.zones import ZoneShape, distance


def box(west, south, east, north):
    return [[west, south], [east, south], [east, north], [west, north], [west, south]]


def zone(*polygons):
    return ZoneShape.from_geojson("yard", {"type": "MultiPolygon", "coordinates": list(polygons)})


@pytest.mark.parametrize("centre", [0, 100, 179, 180, -177.5])
def test_a_box_with_a_hole_and_an_island_anywhere_round_the_globe(centre):
    def wrapped(ring):
        return [[(centre + east + 180) % 360 - 180, north] for east, north in ring]

    shape = zone([wrapped(box(-6, -6, 6, 6)), wrapped(box(-3, -3, 3, 3))], [wrapped(box(-1, -1, 1, 1))])
    chance = random.Random(1)
    for _ in range(500):
        east, north = chance.randint(-16, 16) / 2, chance.randint(-16, 16) / 2
        reach = max(abs(east), abs(north))
        [[longitude, latitude]] = wrapped([[east, north]])
        assert shape.contains(latitude, longitude) == (3 <= reach <= 6 or reach <= 1)
    assert not shape.contains(5, (centre + 360) % 360 - 180)


def test_a_zone_split_at_the_date_line_and_one_over_the_pole():
    split = zone([box(170, 0, 180, 10)], [box(-180, 0, -170, 10)])
    assert [split.contains(5, east) for east in (175, 180, -180, -175, 185, 0)] == [True] * 5 + [False]
    arctic = zone([box(-180, 66, 180, 90)])
    assert (arctic.contains(80, 12), arctic.contains(60, 12)) == (True, False)


def test_a_notch_is_outside_and_a_feature_collection_is_read():
    geometry = {"type": "Polygon", "coordinates": [[[0, 0], [4, 0], [4, 4, 120], [2, 1], [0, 4]]]}
    collection = {"type": "FeatureCollection", "features": [{"type": "Feature", "geometry": geometry}]}
    shape = ZoneShape.from_geojson("yard", collection)
    assert [shape.contains(*point) for point in [(3, 2), (1, 1), (1, 2), (3, 3.9)]] == [
        False,
        True,
        True,
        True,
    ]


@pytest.mark.parametrize(
    ("geojson", "cause"),
    [
        ("yard", "write it as GeoJSON"),
        ({"type": "Point", "coordinates": [1, 2]}, '"Point"'),
        ({"type": "Polygon", "coordinates": box(0, 0, 1, 1)}, "not a corner"),
        ({"type": "Polygon", "coordinates": [[[0, 0], [1, 1], [0, 0]]]}, "three different corners"),
        ({"type": "Polygon", "coordinates": [[[0, 0], [1, 1], [2, 2]]]}, "no area"),
        ({"type": "Polygon", "coordinates": [box(37, -122, 38, -121)]}, "longitude first"),
        ({"type": "Polygon", "coordinates": [[[0, 0], [1, 1], [1, 0], [0, 1]]]}, "crosses itself"),
        ({"type": "Polygon", "coordinates": [box(0, 0, 1, 1), box(5, 5, 6, 6)]}, "MultiPolygon"),
        ({"type": "Polygon", "coordinates": [[[0, 80], [120, 81], [-120, 80]]]}, "round the globe"),
    ],
)
def test_a_bad_polygon_names_its_cause(geojson, cause):
    with pytest.raises(InputError, match=f'zone "yard".*{cause}'):
        ZoneShape.from_geojson("yard", geojson)


def test_distances_are_metres():
    assert distance(0, 179.5, 0, -179.5) == pytest.approx(111_195, abs=1)
    assert distance(51.5074, -0.1278, 48.8566, 2.3522) == pytest.approx(343_560, rel=0.001)
