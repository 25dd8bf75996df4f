"""Tracks, events and zones on a sheet, north up, with a scale. Map tiles lie under it if a server is named."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from django.conf import settings

from infrastructure.errors import InputError
from infrastructure.times import MILLISECOND
from telemetry.models import Zone
from telemetry.zones import EARTH_RADIUS, ZoneShape
from workbench.charts import Marker, Shade
from workbench.charts.chart import COLOURS

MAX_ZONES = 200
MAX_DOTS = 200  # poses, and events, of one track
MAX_TILE_ZOOM = 18  # which most servers have. Closer in, those tiles are enlarged.
MAX_LATITUDE = 89.9999  # the projection has no pole
WIDTH, HEIGHT = 600, 400
TILE = 300  # about the units that a tile spans: a sheet is mostly shown smaller than it is drawn
MIN_SPAN = 30.0  # metres, from top to bottom
NEARBY = 4  # the sheet grows by up to this factor to show a zone whole

# Web Mercator, as tiles have it: the world is 1 wide, from the date line eastwards, and 1 high, southwards.
Point = tuple[float, float]


class Position(NamedTuple):
    time: int
    lat: float
    lon: float
    heading: float | None = None


@dataclass(frozen=True, slots=True)
class Track:
    """Places are oldest first."""

    device: str
    colour: int | None  # None is grey
    line: Sequence[Position] = ()  # from its messages
    poses: Sequence[Position] = ()
    shades: Sequence[Shade] = ()
    markers: Sequence[Marker] = ()

    @property
    def last(self) -> Position:
        return max([*self.poses[-1:], *self.line[-1:]], key=lambda place: place.time)


def stored_zones() -> list[ZoneShape]:
    return [shape for zone in Zone.objects.all()[:MAX_ZONES] if (shape := shape_of(zone))]


def shape_of(zone: Zone) -> ZoneShape | None:
    try:
        return zone.to_shape()
    except InputError:  # as in a form that was refused
        return None


def _projected(corners: Sequence[Point], near: float) -> list[Point]:
    """From (lon, lat). They go the short way round to the longitude `near`, so the date line is no edge."""
    turns = round((corners[0][0] - near) / 360)
    slopes = (math.tan(math.radians(min(max(lat, -MAX_LATITUDE), MAX_LATITUDE))) for _, lat in corners)
    return [
        (lon / 360 + 0.5 - turns, 0.5 - math.asinh(slope) / math.tau)
        for (lon, _), slope in zip(corners, slopes, strict=True)
    ]


def _metres_around(y: float) -> float:
    """The length of the parallel."""
    return math.tau * EARTH_RADIUS / math.cosh((0.5 - y) * math.tau)


@dataclass(frozen=True, slots=True)
class _Sheet:
    middle: Point
    unit: float  # how much of the world's width one unit of the drawing is

    @classmethod
    def around(cls, points: Sequence[Point]) -> "_Sheet":
        (west, east), (north, south) = ((min(axis), max(axis)) for axis in zip(*points, strict=True))
        least = MIN_SPAN / _metres_around((north + south) / 2)
        unit = max((east - west) / WIDTH, max(south - north, least) / HEIGHT) * 1.2
        return cls(((west + east) / 2, (north + south) / 2), unit)

    @property
    def metres(self) -> float:
        """In one unit, in the middle."""
        return self.unit * _metres_around(self.middle[1])

    def at(self, point: Point) -> Point:
        east, south = ((value - middle) / self.unit for value, middle in zip(point, self.middle, strict=True))
        return round(WIDTH / 2 + east, 1), round(HEIGHT / 2 + south, 1)


def map_of(zones: Sequence[ZoneShape], tracks: Sequence[Track] = ()) -> dict[str, Any]:
    """For pages/map.html. With no tracks, the zones fill the sheet."""
    near = tracks[0].last.lon if tracks else zones[0].polygons[0][0].points[0][0]
    outlines = {
        zone.name: [_projected(ring.points, near) for rings in zone.polygons for ring in rings]
        for zone in zones
    }
    places = (place for track in tracks for place in (*track.line, *track.poses))
    points = {place: _projected([(place.lon, place.lat)], near)[0] for place in places}
    sheet = _sheet_for(
        list(points.values()), [[point for ring in rings for point in ring] for rings in outlines.values()]
    )
    spots = {place: sheet.at(point) for place, point in points.items()}
    length = _round_length(sheet.metres * WIDTH / 4)
    return {
        "tiles": list(_tiles_under(sheet)) if settings.TILE_URL else [],
        "credit": settings.TILE_CREDIT,
        "zones": list(_zones_on(sheet, outlines)),
        "tracks": [_drawn(track, spots) for track in tracks],
        "scale_width": round(length / sheet.metres / WIDTH * 100, 1),
        "scale": f"{length / 1000:,g} km" if length >= 1000 else f"{length:g} m",
    }


def _drawn(track: Track, spots: dict[Position, Point]) -> dict[str, Any]:
    """An event lies where the device was last known to be, and an episode along its way from there."""
    places = track.line if len(track.line) > 1 or not track.poses else track.poses
    times, line = [place.time for place in places], [spots[place] for place in places]
    events = []
    spans = [(one.start, times[-1] if one.end is None else one.end, one) for one in track.shades]
    newest = sorted([*spans, *((one.at, one.at, one) for one in track.markers)], key=lambda span: span[0])
    for start, end, event in newest[-MAX_DOTS:]:
        if along := line[max(bisect_right(times, start) - 1, 0) : bisect_right(times, max(start, end))]:
            events.append({"event": event, "time": start, "at": along[0], "points": _listed(along)})
    x, y = spots[track.last]
    return {
        "track": track,
        "tone": "tg-muted" if track.colour is None else f"tg-c{track.colour % COLOURS}",
        "points": _listed(line),
        "times": [time // MILLISECOND for time in times],
        "dots": [(*spots[place], place) for place in track.poses[-MAX_DOTS:]],
        "events": events,
        "last_at": (x, y),
        **_in_per_cent(x, y),
    }


def _listed(points: Sequence[Point]) -> str:
    return " ".join(f"{x},{y}" for x, y in points)


def _in_per_cent(x: float, y: float) -> dict[str, float]:
    return {"left": round(x / WIDTH * 100, 2), "top": round(y / HEIGHT * 100, 2)}


def _sheet_for(places: list[Point], zones: list[list[Point]]) -> _Sheet:
    if not places:
        return _Sheet.around([point for zone in zones for point in zone])
    corners = list(zip(*((min(axis), max(axis)) for axis in zip(*places, strict=True)), strict=True))
    close = _Sheet.around(corners)
    widest = close.unit * max(NEARBY, 1 / close.metres)
    nearby = [point for zone in zones if _Sheet.around(corners + zone).unit <= widest for point in zone]
    return _Sheet.around(corners + nearby)


def _tiles_under(sheet: _Sheet) -> Iterator[dict[str, Any]]:
    zoom = min(max(round(-math.log2(sheet.unit * TILE)), 0), MAX_TILE_ZOOM)
    count = 2**zoom
    columns, rows = (
        range(math.floor((middle - reach) * count), math.floor((middle + reach) * count) + 1)
        for middle, reach in zip(sheet.middle, (sheet.unit * WIDTH / 2, sheet.unit * HEIGHT / 2), strict=True)
    )
    for y in range(max(rows.start, 0), min(rows.stop, count)):
        for x in columns:
            url = settings.TILE_URL
            for name, value in {"z": zoom, "x": x % count, "y": y, "-y": count - 1 - y, "s": "a"}.items():
                url = url.replace(f"{{{name}}}", str(value))
            width = round(100 / count / sheet.unit / WIDTH + 0.1, 2)  # a little over, to leave no seams
            yield {"url": url, "width": width, **_in_per_cent(*sheet.at((x / count, y / count)))}


def _zones_on(sheet: _Sheet, outlines: dict[str, list[list[Point]]]) -> Iterator[dict[str, Any]]:
    for name, outline in outlines.items():
        rings = [list(map(sheet.at, ring)) for ring in outline]
        xs, ys = zip(*(point for ring in rings for point in ring), strict=True)
        if min(xs) < WIDTH and max(xs) > 0 and min(ys) < HEIGHT and max(ys) > 0:
            middle = (max(min(xs), 0) + min(max(xs), WIDTH)) / 2
            path = "".join(f"M{_listed(ring)}z" for ring in rings)
            yield {"name": name, "path": path, **_in_per_cent(middle, max(min(ys), 0))}


def _round_length(most: float) -> float:
    power = 10 ** math.floor(math.log10(most))
    return next(digit * power for digit in (5, 2, 1) if digit * power <= most or digit == 1)
