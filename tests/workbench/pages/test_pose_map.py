import math
import random

import pytest

from config.environment import tile_url
from infrastructure.errors import InputError
from telemetry.zones import distance
from workbench.pages.pose_map import HEIGHT, WIDTH, Position, Track, map_of


def map_with(*poses):
    return map_of([], [Track("r1", 0, poses=poses)])


@pytest.mark.parametrize(("lat", "lon"), [(0, 0), (70, 20), (-45, 179.9995), (10, -179.9999)])
def test_north_is_up_and_the_scale_is_true_anywhere(lat, lon):
    east = (lon + 0.001 + 180) % 360 - 180
    drawn = map_with(Position(1, lat, lon), Position(2, lat + 0.001, east))
    (x1, y1, _), (x2, y2, _) = drawn["tracks"][0]["dots"]
    assert 0 < x1 < x2 < WIDTH and 0 < y2 < y1 < HEIGHT
    metres_a_unit = float(drawn["scale"].removesuffix(" m")) / (drawn["scale_width"] / 100 * WIDTH)
    true_length = distance(lat, lon, lat + 0.001, east)
    assert math.dist((x1, y1), (x2, y2)) * metres_a_unit == pytest.approx(true_length, rel=0.01)


def test_a_device_that_stands_still_is_in_the_middle():
    assert map_with(*[Position(1, 90, 0)] * 2)["tracks"][0]["last_at"] == (WIDTH / 2, HEIGHT / 2)


@pytest.mark.parametrize("seed", range(5))
def test_tiles_cover_the_sheet_and_a_place_lies_on_its_own_spot_of_its_tile(settings, seed):
    settings.TILE_URL = "{z}/{x}/{y}/{-y}"
    chance = random.Random(seed)
    lat, lon, size = (
        chance.uniform(-70, 70),
        chance.uniform(-180, 180) if seed else -180,
        10 ** chance.uniform(-4, 0),
    )
    drawn = map_with(Position(1, lat - size, lon + size), Position(2, lat, lon))
    x, y = drawn["tracks"][0]["last_at"]
    offsets = []
    for tile in drawn["tiles"]:
        zoom, column, row, from_south = map(int, tile["url"].split("/"))
        count, side = 2**zoom, (tile["width"] - 0.1) / 100 * WIDTH
        assert 0 <= column < count and row + from_south == count - 1
        # The usual formulas for the numbers of a tile.
        east = ((lon + 180) / 360 * count - column + count / 2) % count - count / 2
        south = (1 - math.log(math.tan(math.pi / 4 + math.radians(lat) / 2)) / math.pi) / 2 * count - row
        left, top = tile["left"] / 100 * WIDTH, tile["top"] / 100 * HEIGHT
        assert (left + east * side, top + south * side) == pytest.approx((x, y), abs=1)
        offsets.append((left, top))
    assert max(min(offsets)) <= 0 and max(offsets)[0] + side >= WIDTH and max(offsets)[1] + side >= HEIGHT
    assert len(offsets) <= 12


def test_with_no_tile_server_nothing_is_fetched():
    assert map_with(Position(1, 60, 10))["tiles"] == []


@pytest.mark.parametrize(
    "url", ["tiles.example.org/{z}/{x}/{y}.png", "https://tiles.example.org/{z}/{x}.png"]
)
def test_an_address_that_cannot_give_tiles_is_refused(url):
    with pytest.raises(InputError, match="TIDEGATE_TILE_URL must look like"):
        tile_url(url)
