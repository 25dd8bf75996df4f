"""Moving points, in a tree of boxes, so that finding the nearest takes a few steps however many there are."""

import math
from typing import Any

Point = tuple[float, ...]
MAX_IN_A_BOX = 10


class _Box:
    """It holds points, or else is split in two along an axis."""

    __slots__ = ("above", "at", "axis", "below", "points")

    def __init__(self, points: list[Point]) -> None:
        self.fill(points)

    def fill(self, points: list[Point]) -> None:
        self.points: list[Point] | None = points
        if len(points) > MAX_IN_A_BOX:
            columns = [sorted(set(column)) for column in zip(*points, strict=True)]
            self.axis = axis = max(range(len(columns)), key=lambda n: columns[n][-1] - columns[n][0])
            self.at = at = columns[axis][len(columns[axis]) // 2]
            self.below = _Box([point for point in points if point[axis] < at])
            self.above, self.points = _Box([point for point in points if point[axis] >= at]), None


class PointIndex:
    def __init__(self) -> None:
        self._devices: dict[Point, set[Any]] = {}
        self._root, self._work = _Box([]), 0

    def add(self, point: Point, device: Any) -> None:
        if point not in self._devices:
            box, depth = self._box_of(point)
            self._devices[point] = set()
            assert box.points is not None
            box.fill([*box.points, point])
            # Splits leave empty boxes and long branches behind as the fleet moves on.
            self._work += (box.points is None) * MAX_IN_A_BOX + max(
                0, depth - 2 * len(self._devices).bit_length()
            )
            if self._work > 2 * len(self._devices) + 100:
                self._root, self._work = _Box(list(self._devices)), 0
        self._devices[point].add(device)

    def remove(self, point: Point, device: Any) -> None:
        self._devices[point].remove(device)
        if not self._devices[point]:
            del self._devices[point]
            (self._box_of(point)[0].points or []).remove(point)

    def nearest(self, point: Point) -> tuple[float, set[Any]] | None:
        """To a device that is at this point: how far the nearest others are, and the devices there."""
        if len(self._devices[point]) > 1:
            return 0.0, self._devices[point]
        best, waiting = (math.inf, point), [(0.0, self._root)]
        while waiting:
            at_least, box = waiting.pop()
            if at_least > best[0]:
                continue
            while box.points is None:
                way = point[box.axis] - box.at
                box, other = (box.below, box.above) if way < 0 else (box.above, box.below)
                waiting.append((abs(way), other))
            for there in box.points:
                if (distance := math.dist(point, there)) <= best[0] and there != point:
                    best = min(best, (distance, there))
        return None if best[1] == point else (best[0], self._devices[best[1]])

    def _box_of(self, point: Point) -> tuple[_Box, int]:
        box, depth = self._root, 0
        while box.points is None:
            box, depth = box.below if point[box.axis] < box.at else box.above, depth + 1
        return box, depth
