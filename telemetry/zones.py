"""Zones on the globe, and distances across it."""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from infrastructure.errors import InputError

EARTH_RADIUS = 6_371_008.8  # the mean, in metres
MAX_CORNERS = 10_000
GRID = 32

Point = tuple[float, float]  # longitude and latitude, as in GeoJSON


def distance(latitude1: float, longitude1: float, latitude2: float, longitude2: float) -> float:
    """Metres along a great circle. A sphere is within 0.6% of the real Earth."""
    _check_position(latitude1, longitude1)
    _check_position(latitude2, longitude2)
    north, east = math.radians(latitude2 - latitude1), math.radians(longitude2 - longitude1)
    narrowing = math.cos(math.radians(latitude1)) * math.cos(math.radians(latitude2))
    haversine = math.sin(north / 2) ** 2 + narrowing * math.sin(east / 2) ** 2
    return 2 * EARTH_RADIUS * math.asin(min(1.0, math.sqrt(haversine)))


def _check_position(latitude: float, longitude: float) -> None:
    if not (-90 <= latitude <= 90 and -360 <= longitude <= 360):
        raise ValueError("that is no position on Earth; the latitude comes first")


@dataclass(frozen=True, slots=True)
class Ring:
    """A closed line. Where it crosses the date line, its longitudes run on past 180."""

    points: tuple[Point, ...]
    west: float
    east: float

    def side(self, latitude: float, longitude: float) -> int:
        """1 inside, 0 on the line, -1 outside."""
        turns = math.floor((longitude - self.west) / 360)
        x, y = longitude - 360 * turns, latitude
        if x > self.east:
            return -1
        inside = False
        for (x1, y1), (x2, y2) in pairwise(self.points):
            if y1 <= y <= y2 or y2 <= y <= y1:
                turn = _turn((x1, y1), (x2, y2), (x, y))
                if turn == 0 and min(x1, x2) <= x <= max(x1, x2):
                    return 0
                if (y1 > y) != (y2 > y) and (turn > 0) == (y2 > y1):
                    inside = not inside
        return 1 if inside else -1


@dataclass(frozen=True, slots=True)
class ZoneShape:
    name: str
    polygons: tuple[tuple[Ring, ...], ...]  # each an outline, then its holes
    # South, north, west and east. Across the date line, it spans all longitudes.
    bounds: tuple[float, float, float, float] = field(init=False, compare=False, repr=False)
    # A grid over the bounds, filled as it is asked: the answer for a whole cell, or None if a border may cross it.
    _cells: dict[tuple[int, int], bool | None] = field(
        init=False, compare=False, repr=False, default_factory=dict
    )

    def __post_init__(self) -> None:
        xs, ys = zip(*(point for rings in self.polygons for point in rings[0].points), strict=True)
        west, east = (min(xs), max(xs)) if min(xs) > -180 and max(xs) < 180 else (-360, 360)
        object.__setattr__(self, "bounds", (min(ys), max(ys), west, east))

    def contains(self, latitude: float, longitude: float) -> bool:
        """A point on the border is inside."""
        south, north, west, east = self.bounds
        if south < latitude < north and -180 < west < longitude < east:
            cell = (
                int((latitude - south) / (north - south) * GRID),
                int((longitude - west) / (east - west) * GRID),
            )
            if cell not in self._cells:
                self._cells[cell] = (
                    None if self._may_be_crossed(*cell) else self.contains_plainly(latitude, longitude)
                )
            if (answer := self._cells[cell]) is not None:
                return answer
        return self.contains_plainly(latitude, longitude)

    def contains_plainly(self, latitude: float, longitude: float) -> bool:
        _check_position(latitude, longitude)
        return any(
            outline.side(latitude, longitude) >= 0
            and all(hole.side(latitude, longitude) <= 0 for hole in holes)
            for outline, *holes in self.polygons
        )

    def _may_be_crossed(self, row: int, column: int) -> bool:
        south, north, west, east = self.bounds
        low, high = (south + (north - south) * (row + edge) / GRID for edge in (-0.01, 1.01))
        left, right = (west + (east - west) * (column + edge) / GRID for edge in (-0.01, 1.01))
        corners = [(x, y) for x in (left, right) for y in (low, high)]
        return any(
            min(a[0], b[0]) <= right
            and left <= max(a[0], b[0])
            and min(a[1], b[1]) <= high
            and low <= max(a[1], b[1])
            and len({_turn(a, b, corner) > 0 for corner in corners}) > 1
            for rings in self.polygons
            for ring in rings
            for a, b in pairwise(ring.points)
        )

    @classmethod
    def from_geojson(cls, name: str, geojson: Any) -> "ZoneShape":
        """Takes a Polygon or MultiPolygon, bare or in features and collections."""
        try:
            polygons = _polygons(geojson)
            if not polygons:
                raise InputError("it has no polygon.")
            for rings in polygons:
                if not isinstance(rings, list) or not rings or not all(isinstance(r, list) for r in rings):
                    raise InputError("a polygon is a list of rings: [[[longitude, latitude], ...]].")
            if sum(len(ring) for rings in polygons for ring in rings) > MAX_CORNERS:
                raise InputError(f"it has more than {MAX_CORNERS:,} corners. Simplify it.")
            return cls(name, tuple(_polygon(rings) for rings in polygons))
        except InputError as mistake:
            raise InputError(f'zone "{name}": {mistake.message}') from None


def _polygons(geojson: Any, depth: int = 0) -> list[Any]:
    match geojson:
        case {"type": "Polygon", "coordinates": rings}:
            return [rings]
        case {"type": "MultiPolygon", "coordinates": list(polygons)}:
            return polygons
        case {"type": "Feature", "geometry": geometry} if depth < 4:
            return _polygons(geometry, depth + 1)
        case {"features": list(members)} | {"geometries": list(members)} if depth < 4:
            return [polygon for member in members for polygon in _polygons(member, depth + 1)]
        case {"type": str(kind)} if "Polygon" not in kind:
            raise InputError(f'its type is "{kind}", but a zone is a Polygon or a MultiPolygon.')
    raise InputError(
        'write it as GeoJSON: {"type": "Polygon", "coordinates": [[[longitude, latitude], ...]]}.'
    )


def _polygon(rings: list[list[Any]]) -> tuple[Ring, ...]:
    outline, *holes = map(_ring, rings)
    for hole in holes:
        longitude, latitude = hole.points[0]
        if outline.side(latitude, longitude) < 0:
            raise InputError(
                "a second ring is a hole, but lies outside the first. For two areas use a MultiPolygon."
            )
    return (outline, *holes)


def _ring(positions: list[Any]) -> Ring:
    corners = [_point(position) for position in positions]
    if len(set(corners)) < 3:
        raise InputError("a ring needs at least three different corners.")
    if corners[0] != corners[-1]:
        corners.append(corners[0])
    points, turns = [corners[0]], 0
    for (before, _), (longitude, latitude) in pairwise(corners):
        # An edge takes the short way round, unless it runs from -180 to 180 to span the globe.
        if 180 < abs(longitude - before) < 360:
            turns += 1 if longitude < before else -1
        if (point := (longitude + 360 * turns, latitude)) != points[-1]:
            points.append(point)
    if turns:
        raise InputError(
            "a ring goes right round the globe. Close it along the date line, by way of the pole."
        )
    _check_simple(points)
    return Ring(tuple(points), min(x for x, _ in points), max(x for x, _ in points))


def _point(position: Any) -> Point:
    match position:
        case [int() | float() as longitude, int() | float() as latitude, *_]:
            if -90 <= latitude <= 90 and -360 <= longitude <= 360:
                return float(longitude), float(latitude)
            raise InputError(
                f"{position} is not on Earth. GeoJSON puts the longitude first, then the latitude."
            )
    raise InputError(f"{str(position)[:60]} is not a corner. A polygon is [[[longitude, latitude], ...]].")


def _turn(a: Point, b: Point, c: Point) -> float:
    return (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])


def _check_simple(points: list[Point]) -> None:
    if not any(_turn(points[0], points[1], point) for point in points):
        raise InputError("a ring has no area: its corners lie on one line.")
    overlapping: list[tuple[Point, Point]] = []
    for a, b in sorted((min(edge), max(edge)) for edge in pairwise(points)):
        overlapping = [edge for edge in overlapping if edge[1][0] > a[0]]
        for c, d in overlapping:
            if _turn(a, b, c) * _turn(a, b, d) < 0 and _turn(c, d, a) * _turn(c, d, b) < 0:
                raise InputError(f"a ring crosses itself, near {list(a)}. List the corners in order.")
        overlapping.append((a, b))
