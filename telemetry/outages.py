"""Times when Tidegate could not receive. Nothing is called silent or idle on their account.

A connection is found to be dead only seconds after it died. So two more kinds of stretch are marked, and recorded in
history like outages: while a source sends heartbeats, and while its heartbeat is overdue. A deadline on its topics
waits for as long as a heartbeat may take. By then either one has shown that the connection outlived the deadline,
or it is overdue, and the deadline waits on.
"""

from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase

from infrastructure.times import MINUTE, SECOND
from telemetry.messages import OutageMark

OUTAGE, HEARTBEAT, OVERDUE = "outage", "heartbeat", "overdue"

# Devices need a while to notice that the way is open again.
GRACE = MINUTE
MAX_ENDED = 500
HEARTBEAT_EVERY = SECOND
MAX_HEARTBEAT_GAP = HEARTBEAT_EVERY * 3 // 2
_ASK_AGAIN = SECOND // 4


@dataclass(slots=True)
class Outage:
    source: str
    start: int
    end: int | None
    topics: list[str]
    kind: str = OUTAGE

    def affects(self, topics: Collection[str]) -> bool:
        return self.kind == OUTAGE and self.covers(topics)

    def covers(self, topics: Collection[str]) -> bool:
        return not self.topics or any(fnmatchcase(name, match) for name in topics for match in self.topics)


class Outages:
    def __init__(self) -> None:
        self.recent: list[Outage] = []  # in order of start; of the other kinds, only those that go on

    def ongoing(self, source: str, kind: str = OUTAGE) -> Outage | None:
        return next((o for o in self.recent if o.end is None and o.source == source and o.kind == kind), None)

    def mark(self, mark: OutageMark) -> None:
        ongoing = self.ongoing(mark.source, mark.kind)
        if mark.ended and ongoing:
            ongoing.end = mark.at
            ended = [outage for outage in self.recent if outage.end is not None]
            if mark.kind != OUTAGE:
                self.recent.remove(ongoing)
            elif len(ended) > MAX_ENDED:
                self.recent.remove(min(ended, key=lambda outage: outage.end or 0))
        elif not mark.ended and not ongoing:
            start = mark.at
            if mark.kind == OUTAGE and self.ongoing(mark.source, HEARTBEAT):
                # It began no later than the last heartbeat. All that fell due since then is still waiting.
                overdue = self.ongoing(mark.source, OVERDUE)
                start = (overdue.start if overdue else start) - MAX_HEARTBEAT_GAP
            self.recent.append(Outage(mark.source, start, None, list(mark.topics), mark.kind))
            self.recent.sort(key=lambda outage: outage.start)

    def deadline(self, start: int, length: int, topics: Collection[str], now: int) -> int:
        """When `length` has passed since `start`, not counting outages of `topics` and their grace.

        An answer after `now` is provisional: ask again when it comes. An outage that goes on is taken to end
        `now`, and a deadline is put off until the connections are known to have outlived it.
        """
        counted_to, kinds = start, set()
        for outage in self.recent:
            if outage.kind != OUTAGE:
                if outage.covers(topics):
                    kinds.add(outage.kind)
            elif outage.start < counted_to + length:
                resumes = (now if outage.end is None else outage.end) + GRACE
                if resumes > counted_to and outage.covers(topics):
                    length -= max(0, outage.start - counted_to)
                    counted_to = resumes
        due = counted_to + length
        if kinds and now < due + MAX_HEARTBEAT_GAP:
            return due + MAX_HEARTBEAT_GAP
        return now + _ASK_AGAIN if OVERDUE in kinds else due
