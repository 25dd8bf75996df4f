"""How often a notification with no `group_by` sends: a few messages at once, and then one for each interval."""

from dataclasses import dataclass, replace

AT_ONCE = 3
MAX_LISTED = 10  # events that one message spells out; the rest it counts


@dataclass(frozen=True, slots=True)
class Pace:
    due: int = 0  # of the newest message
    rested: int = 0  # from then on, AT_ONCE messages may go at once again
    listed: int = 0  # events in the newest message
    gravest: int = 0  # the rank of the highest level in the newest message
    gravest_before: int = 0  # and in the one before it

    def with_more(self, now: int, interval: int, gravest: int = 0) -> "Pace":
        """The pace once more events have come. They join the newest message if that is still waiting.

        An event that is graver than those around it goes at once, so that small ones never delay it.
        """
        if now < self.due <= now + interval:
            if gravest > max(self.gravest, self.gravest_before):
                return replace(self, due=now, listed=0, gravest=gravest)
            return replace(self, gravest=max(self.gravest, gravest))
        rested = min(max(self.rested, now), now + AT_ONCE * interval)  # the clock or the interval may change
        due = now if gravest > self.gravest else max(now, rested - (AT_ONCE - 1) * interval)
        return Pace(due, rested + interval, gravest=gravest, gravest_before=self.gravest)

    def listing(self, count: int) -> "Pace":
        return replace(self, listed=min(MAX_LISTED, self.listed + count))
