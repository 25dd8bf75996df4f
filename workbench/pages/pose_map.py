"""Places and zones on a plain sheet, north up, with a scale in metres. It needs no map tiles."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from infrastructure.errors import InputError
from telemetry.fields import read_field
from telemetry.messages import Payload
from telemetry.models import Zone
from telemetry.values import as_number
from telemetry.zones import EARTH_RADIUS, ZoneShape

MAX_PLACES = 2_000
MAX_ZONES = 200
MAX_DOTS = 200
WIDTH, HEIGHT = 600, 400
MIN_SPAN = 30.0  # metres, from top to bottom
NEARBY = 4  # the sheet grows by up to this factor to show a zone whole
_METRES_A_DEGREE = math.radians(EARTH_RADIUS)
_LONGITUDES = {"lat": ("lon", "lng", "long"), "latitude": ("longitude",)}

Point = tuple[float, float]


class Position(NamedTuple):
    time: int
    lat: float
    lon: float
    heading: float | None = None


def position_fields(paths: Sequence[str]) -> tuple[str, str] | None:
    """A latitude with a longitude beside it, such as `gps.lat` and `gps.lon`."""
    spelled = {path.lower(): path for path in paths}
    for lower, path in spelled.items():
        parent, dot, name = lower.rpartition(".")
        for partner in _LONGITUDES.get(name, ()):
            if longitude := spelled.get(parent + dot + partner):
                return path, longitude
    return None


def place_in(payload: Payload, fields: tuple[str, str], time: int) -> Position | None:
    lat, lon = (as_number(read_field(payload, field)) for field in fields)
    if type(lat) in (int, float) and type(lon) in (int, float) and abs(lat) <= 90 and abs(lon) <= 360:
        return Position(time, lat, lon) if lat or lon else None  # receivers say 0, 0 until they have a fix
    return None


def stored_zones() -> list[ZoneShape]:
    return [shape for zone in Zone.objects.all()[:MAX_ZONES] if (shape := shape_of(zone))]


def shape_of(zone: Zone) -> ZoneShape | None:
    try:
        return zone.to_shape()
    except InputError:  # as in a form that was refused
        return None


@dataclass(frozen=True, slots=True)
class _Ground:
    """Metres east and north of a place. Longitudes go the short way round, so the date line is no edge."""

    lat: float
    lon: float

    def point(self, lat: float, lon: float) -> Point:
        return self.ring([(lon, lat)])[0]

    def ring(self, corners: Sequence[Point]) -> list[Point]:
        centre = self.lon + 360 * round((corners[0][0] - self.lon) / 360)
        narrowing = max(math.cos(math.radians(self.lat)), 0.01) * _METRES_A_DEGREE
        return [((lon - centre) * narrowing, (lat - self.lat) * _METRES_A_DEGREE) for lon, lat in corners]


@dataclass(frozen=True, slots=True)
class _Sheet:
    middle: Point
    metres: float  # in one unit of the drawing

    @classmethod
    def around(cls, points: Sequence[Point]) -> "_Sheet":
        (west, east), (south, north) = ((min(axis), max(axis)) for axis in zip(*points, strict=True))
        metres = max((east - west) / WIDTH, max(north - south, MIN_SPAN) / HEIGHT) * 1.2
        return cls(((west + east) / 2, (south + north) / 2), metres)

    def at(self, point: Point) -> Point:
        east, north = (
            (value - middle) / self.metres for value, middle in zip(point, self.middle, strict=True)
        )
        return round(WIDTH / 2 + east, 1), round(HEIGHT / 2 - north, 1)

    def path(self, points: Sequence[Point]) -> str:
        return "M" + "L".join("{} {}".format(*self.at(point)) for point in points) if points else ""


def map_of(
    zones: Sequence[ZoneShape], track: Sequence[Position] = (), poses: Sequence[Position] = ()
) -> dict[str, Any]:
    """For pages/map.html. Places are oldest first. With none, the zones fill the sheet."""
    last = max([*poses[-1:], *track[-1:]], key=lambda place: place.time, default=None)
    ground = _Ground(last.lat, last.lon) if last else _Ground(*reversed(zones[0].polygons[0][0].points[0]))
    outlines = {
        zone.name: [ground.ring(ring.points) for rings in zone.polygons for ring in rings] for zone in zones
    }
    line, dots = ([ground.point(place.lat, place.lon) for place in places] for places in (track, poses))
    sheet = _sheet_for(
        line + dots, [[point for ring in rings for point in ring] for rings in outlines.values()]
    )
    length = _round_length(sheet.metres * WIDTH / 4)
    return {
        "zones": list(_zones_on(sheet, outlines)),
        "track": sheet.path(line or dots),
        "dots": [(*sheet.at(point), place) for point, place in zip(dots, poses, strict=True)][-MAX_DOTS:],
        "pose_count": len(poses),
        "is_reported": bool(track),
        "last": last,
        "last_at": sheet.at((0, 0)),
        "scale_width": round(length / sheet.metres / WIDTH * 100, 1),
        "scale": f"{length / 1000:,g} km" if length >= 1000 else f"{length:g} m",
    }


def _sheet_for(places: list[Point], zones: list[list[Point]]) -> _Sheet:
    if not places:
        return _Sheet.around([point for zone in zones for point in zone])
    widest = max(_Sheet.around(places).metres * NEARBY, 1.0)
    nearby = [point for zone in zones if _Sheet.around(places + zone).metres <= widest for point in zone]
    return _Sheet.around(places + nearby)


def _zones_on(sheet: _Sheet, outlines: dict[str, list[list[Point]]]) -> Iterator[dict[str, Any]]:
    for name, rings in outlines.items():
        xs, ys = zip(*(sheet.at(point) for ring in rings for point in ring), strict=True)
        if min(xs) < WIDTH and max(xs) > 0 and min(ys) < HEIGHT and max(ys) > 0:
            middle = (max(min(xs), 0) + min(max(xs), WIDTH)) / 2
            yield {
                "name": name,
                "path": "".join(sheet.path(ring) + "z" for ring in rings),
                "left": round(middle / WIDTH * 100, 1),
                "top": round(max(min(ys), 0) / HEIGHT * 100, 1),
            }


def _round_length(most: float) -> float:
    power = 10 ** math.floor(math.log10(most))
    return next(digit * power for digit in (5, 2, 1) if digit * power <= most or digit == 1)
