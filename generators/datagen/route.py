"""The `route` strategy: devices go round a loop of waypoints, evenly spaced along it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from generators.datagen.cells import Cells
from generators.datagen.column import Column, Maker
from generators.datagen.signals import measured, need_rate
from generators.settings import Settings, is_number, shown, under
from infrastructure.errors import InputError

METRES_A_DEGREE = 111_195
_PARTS = {
    "lat": "lat",
    "latitude": "lat",
    "lon": "lon",
    "lng": "lon",
    "longitude": "lon",
    "heading": "heading",
    "speed": "speed",
}


@dataclass(frozen=True, slots=True)
class Route:
    lat: np.ndarray  # of each waypoint, and of the first again
    lon: np.ndarray  # unwrapped, so that a leg across the date line takes the short way
    metres: np.ndarray  # from the first waypoint
    headings: np.ndarray
    speed: float

    def part(self, name: str, cells: Cells) -> np.ndarray:
        loop = self.metres[-1]
        spacing = np.arange(cells.ticks.devices) * loop / cells.ticks.devices
        along = (cells.ticks.seconds() * self.speed + spacing) % loop
        if name == "lat":
            return np.interp(along, self.metres, self.lat)
        if name == "lon":
            return (np.interp(along, self.metres, self.lon) + 180) % 360 - 180
        if name == "heading":
            return self.headings[np.searchsorted(self.metres, along, side="right") - 1]
        return np.full(along.shape, self.speed)


def route(column: Column) -> Maker:
    need_rate(column)
    way = _read_route(_with_waypoints(column))
    if not column.type.members:
        return _part(column, way, column.settings.text("part", column.path[-1]))
    makers = {
        name: _part(
            Column((*column.path, name), kind, column.strategy, column.settings, column.plan), way, name
        )
        for name, kind in column.type.members.items()
    }

    def make(cells: Cells) -> pl.Series:
        return pl.DataFrame({name: maker.make(cells.of(name)) for name, maker in makers.items()}).to_struct()

    return Maker(make, 32 * len(makers))


def _part(column: Column, way: Route, name: str) -> Maker:
    part = _PARTS.get(name.lower())
    if part is None:
        raise InputError(
            f'A route gives lat, lon, heading and speed, not "{name}". Rename the column, or set "part".',
            "part",
        )
    return measured(column, lambda cells: way.part(part, cells), within_range=False)


def _with_waypoints(column: Column) -> Settings:
    """A column with no waypoints follows the plan's one column that has them."""
    if "waypoints" in column.settings:
        return column.settings
    others = [one for one in column.plan.fields.values() if isinstance(one, dict) and one.get("waypoints")]
    if len(others) != 1:
        column.settings.require("waypoints")
    if "speed" in column.settings:
        raise InputError('Give the speed beside the "waypoints" that this column follows.', "speed")
    return Settings(others[0], "a route", others[0])


def _read_route(settings: Settings) -> Route:
    waypoints = settings.listed("waypoints")
    for index, waypoint in enumerate(waypoints):
        with under("waypoints", index):
            _check_waypoint(waypoint)
    if len(set(map(tuple, waypoints))) < 2:
        raise InputError("A route has at least two different waypoints.", "waypoints")
    lat, lon = np.array([*waypoints, waypoints[0]], float).T
    lon = np.unwrap(lon, period=360)
    north, east = np.diff(lat), np.diff(lon) * np.cos(np.radians(lat[:-1] + lat[1:]) / 2)
    metres = np.concatenate([[0], np.cumsum(np.hypot(north, east) * METRES_A_DEGREE)])
    if not metres[-1]:
        raise InputError("These waypoints are all the same place.", "waypoints")
    speed = settings.number("speed", 1, least=0, most=10_000)
    return Route(lat, lon, metres, np.degrees(np.arctan2(east, north)) % 360, speed)


def _check_waypoint(waypoint: Any) -> None:
    is_pair = isinstance(waypoint, list) and len(waypoint) == 2 and all(map(is_number, waypoint))
    if not is_pair or abs(waypoint[0]) > 90 or abs(waypoint[1]) > 180:
        raise InputError(
            f"A waypoint is [latitude, longitude], such as [59.91, 10.75], not {shown(waypoint)}."
        )
