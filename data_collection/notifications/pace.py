"""When a notification's next message may go: a few at once, and then one for each interval."""

from dataclasses import dataclass, replace

AT_ONCE = 3
MOST_LISTED = 10  # events that one message spells out; the rest it counts


@dataclass(frozen=True, slots=True)
class Pace:
    due: int = 0  # of the newest message
    rested: int = 0  # from then on, AT_ONCE messages may go at once again
    listed: int = 0  # events in the newest message

    def with_more(self, now: int, interval: int) -> "Pace":
        """The pace once more events have come. They join the newest message if that is still waiting."""
        if now < self.due <= now + interval:
            return self
        rested = min(max(self.rested, now), now + AT_ONCE * interval)  # the clock or the interval may change
        return Pace(due=max(now, rested - (AT_ONCE - 1) * interval), rested=rested + interval)

    def listing(self, count: int) -> "Pace":
        return replace(self, listed=min(MOST_LISTED, self.listed + count))
