import math

import pytest

from telemetry.zones import distance
from workbench.pages.pose_map import HEIGHT, WIDTH, Position, map_of


@pytest.mark.parametrize(("lat", "lon"), [(0, 0), (70, 20), (-45, 179.9995), (10, -179.9999)])
def test_north_is_up_and_the_scale_is_true_anywhere(lat, lon):
    east = (lon + 0.001 + 180) % 360 - 180
    drawn = map_of([], poses=[Position(1, lat, lon), Position(2, lat + 0.001, east)])
    (x1, y1, _), (x2, y2, _) = drawn["dots"]
    assert 0 < x1 < x2 < WIDTH and 0 < y2 < y1 < HEIGHT
    metres_a_unit = float(drawn["scale"].removesuffix(" m")) / (drawn["scale_width"] / 100 * WIDTH)
    true_length = distance(lat, lon, lat + 0.001, east)
    assert math.dist((x1, y1), (x2, y2)) * metres_a_unit == pytest.approx(true_length, rel=0.01)


def test_a_device_that_stands_still_is_in_the_middle():
    assert map_of([], poses=[Position(1, 90, 0)] * 2)["last_at"] == (WIDTH / 2, HEIGHT / 2)
