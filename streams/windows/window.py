"""One group's open window.

A value that is sent again has to replace the earlier one, which no summary allows. So a window holds its
recent points as they are, and folds them into its summaries only when the stream holds too many. A point
among the times that were folded may be a repeat or a straggler. It is left out, which is right for a retry,
and the window is marked doubtful, so that its row is checked against history.
"""

from dataclasses import astuple
from typing import Any

from streams.windows.calculation import Calculation, Point, Summaries
from telemetry.messages import Origin, Payload


class Window:
    __slots__ = (
        "ahead",
        "by_arrival",
        "doubtful",
        "folded",
        "origin",
        "plain",
        "recent",
        "start",
        "summaries",
        "unsaved",
    )

    def __init__(self, start: int, summaries: Summaries, origin: Origin | None, ahead: bool = False) -> None:
        self.start = start
        self.summaries = summaries
        self.origin = origin  # None as soon as it has one real point
        self.ahead = ahead  # opened by a point from the future
        self.doubtful = False
        self.by_arrival = False  # it has JSON messages
        self.recent: dict[str, dict[int, Point]] = {}  # by series and time
        self.folded: dict[str, tuple[int, int]] = {}  # by series, the first and last time that was folded
        self.plain: list[tuple[int, Point]] = []  # JSON messages, which never replace each other
        # What `put` was given since the window was saved; None if it has to be saved whole.
        self.unsaved: list[tuple[str | None, int, Point]] | None = None

    @property
    def held(self) -> int:
        return len(self.plain) + sum(map(len, self.recent.values()))

    def put(self, series: str | None, time: int, point: Point) -> int:
        """Returns how many more points it holds."""
        if self.unsaved is not None:
            self.unsaved.append((series, time, point))
        if series is None:
            self.plain.append((time, point))
            return 1
        points = self.recent.get(series)
        if points is None:
            self.recent[series] = {time: point}
        elif time in points:
            points[time] = [old if new is None else new for old, new in zip(points[time], point, strict=True)]
            return 0
        elif (folded := self.folded.get(series)) and folded[0] <= time <= folded[1]:
            self.doubtful = True
            return 0
        else:
            points[time] = point
        return 1

    def fold_older(self, calculation: Calculation) -> int:
        """Folds all but the newer half of each series' points, and returns how many that was."""
        times: list[int] = []
        points: list[Point] = []
        for series, recent in self.recent.items():
            if older := sorted(recent)[: len(recent) // 2]:
                first, last = self.folded.get(series, (older[0], older[-1]))
                self.folded[series] = min(first, older[0]), max(last, older[-1])
                times += older
                points += map(recent.pop, older)
        count = len(times) + len(self.plain)
        if count:
            self._fold(calculation, times, points)
            self.unsaved = None
        return count

    def finish(self, calculation: Calculation) -> Payload:
        """The row's fields. It leaves the window empty, since a lane may keep it alive."""
        times: list[int] = []
        points: list[Point] = []
        for recent in self.recent.values():
            times += recent
            points += recent.values()
            recent.clear()
        if not self.plain and not any(self.summaries) and (fields := calculation.of_floats(points)):
            return fields
        self._fold(calculation, times, points)
        summaries, self.summaries = self.summaries, []
        return calculation.finish(summaries)

    def _fold(self, calculation: Calculation, times: list[int], points: list[Point]) -> None:
        if calculation.test:  # only now is it known which values stand
            passing = [place for place, point in enumerate(points) if calculation.passes(point)]
            times, points = [times[place] for place in passing], [points[place] for place in passing]
        if self.plain:
            times += [time for time, _ in self.plain]
            points += [point for _, point in self.plain]
            self.plain = []
        calculation.fold(self.summaries, times, points, self.by_arrival)

    def save(self, whole: bool) -> list[Any]:
        """Its flags and new points, or all that it is."""
        saved: list[Any] = [self.start, self.origin and astuple(self.origin), self.doubtful, self.by_arrival]
        if whole or self.unsaved is None:
            recent = {series: ([*points], [*points.values()]) for series, points in self.recent.items()}
            saved += [[], self.ahead, self.summaries, recent, self.folded, self.plain]
        else:
            saved.append(self.unsaved)
        self.unsaved = []
        return saved

    @classmethod
    def load(cls, saved: list[Any], earlier: "dict[int, Window]") -> "Window":
        start, origin, doubtful, by_arrival, added, *whole = saved
        if whole:
            ahead, summaries, recent, folded, plain = whole
            window = cls(start, summaries, None, ahead)
            window.recent = {series: dict(zip(*points, strict=True)) for series, points in recent.items()}
            window.folded, window.plain = folded, plain
        else:
            window = earlier[start]
        for series, time, point in added:
            window.put(series, time, point)
        window.origin, window.doubtful, window.by_arrival = origin and Origin(*origin), doubtful, by_arrival
        window.unsaved = []
        return window
