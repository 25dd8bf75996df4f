"""Times when Tidegate could not receive. Nothing is called silent or idle on their account."""

from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase

from telemetry.messages import OutageMark
from telemetry.times import MINUTE

# Devices need a while to notice that the way is open again.
GRACE = MINUTE
OUTAGES_KEPT = 500


@dataclass(slots=True)
class Outage:
    source: str
    start: int
    end: int | None
    topics: list[str]

    def affects(self, topics: Collection[str]) -> bool:
        return not self.topics or any(fnmatchcase(name, match) for name in topics for match in self.topics)


class Outages:
    def __init__(self) -> None:
        self.recent: list[Outage] = []  # in order of start

    def mark(self, mark: OutageMark) -> None:
        ongoing = next((o for o in self.recent if o.source == mark.source and o.end is None), None)
        if mark.ended and ongoing:
            ongoing.end = mark.at
        elif not mark.ended and not ongoing:
            self.recent.append(Outage(mark.source, mark.at, None, list(mark.topics)))
            if len(self.recent) > OUTAGES_KEPT:
                self.recent.remove(next(o for o in self.recent if o.end is not None))

    def deadline(self, start: int, length: int, topics: Collection[str], now: int) -> int:
        """When `length` has passed since `start`, not counting outages of `topics` and their grace.

        An outage that goes on is taken to end `now`, so the answer is then after `now`: ask again when it
        comes. The answer never moves earlier.
        """
        counted_to = start
        for outage in self.recent:
            if outage.start >= counted_to + length:
                break
            resumes = (now if outage.end is None else outage.end) + GRACE
            if resumes > counted_to and outage.affects(topics):
                length -= max(0, outage.start - counted_to)
                counted_to = resumes
        return counted_to + length
