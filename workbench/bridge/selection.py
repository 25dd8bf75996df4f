"""Which messages are sent: those of the topics that rules read or that are named, and how often."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

from infrastructure.errors import InputError
from infrastructure.times import SECOND
from telemetry.files.logs.log import ALL_FIELDS, Message, is_image_or_cloud
from telemetry.topic_names import pulsar_name, topic_name
from workbench.bridge.protocol import Plan
from workbench.publishing.parts import is_at_or_below


class Selection:
    def __init__(self, named: Sequence[str]) -> None:
        self.named = list(map(_top, named))
        self.plan: Plan | None = None  # another thread replaces it

    @property
    def is_guessing(self) -> bool:
        """Until the server has said once what its rules read, any topic may be needed."""
        return not self.named and self.plan is None

    def fields(self, topic: str, type_name: str = "") -> frozenset[str] | None:
        """Those to send, or None. A message goes whole, so that history also serves later rules."""
        plan = self.plan
        read = plan.topics.get(pulsar_name(topic)) if plan else None
        if self.named and not any(is_at_or_below(topic, name) for name in self.named):
            return None
        if not self.named and plan and read is None:
            return None
        if topic not in self.named and is_image_or_cloud(type_name):
            return frozenset(read) if read else None
        return ALL_FIELDS

    def in_any_order(self, topics: set[str]) -> set[str]:
        """Those whose messages may pass those of other topics, and so share a part."""
        plan = self.plan
        return {topic for topic in topics if pulsar_name(topic) not in plan.in_order} if plan else set()


class _Skipped(NamedTuple):
    message: Message
    until: int  # by the monotonic clock


class Thinning:
    """Of each period, it passes a topic's first message. It also passes the last before a pause, as that one stands."""

    def __init__(self, rates: Sequence[str]) -> None:
        self._given = dict(map(_period, rates))
        self._periods: dict[str, int] = {}
        self._slots: dict[str, int] = {}
        self._skipped: dict[str, _Skipped] = {}

    def passed(self, messages: list[Message]) -> list[Message]:
        if not self._given:
            return messages
        passed, now = [], time.monotonic_ns()
        for message in messages:
            moment, topic, _ = message
            if not (period := self._period_of(topic)):
                passed.append(message)
                continue
            if (before := self._skipped.pop(topic, None)) and moment - before.message[0] > period:
                passed.append(before.message)
            if self._slots.get(topic) == moment // period:
                self._skipped[topic] = _Skipped(message, now + period)
            else:
                self._slots[topic] = moment // period
                passed.append(message)
        return passed + self.last_ones(now)

    def last_ones(self, now: float = math.inf) -> list[Message]:
        paused = [topic for topic, skipped in self._skipped.items() if skipped.until < now]
        return [self._skipped.pop(topic).message for topic in paused]

    def _period_of(self, topic: str) -> int:
        if topic not in self._periods:
            above = [name for name in self._given if is_at_or_below(topic, name)]
            self._periods[topic] = self._given[max(above, key=len)] if above else 0
        return self._periods[topic]


def _top(name: str) -> str:
    """Empty for all topics."""
    return topic_name(f"/{name}") if name.strip("/ ") else ""


def _period(given: str) -> tuple[str, int]:
    topic, _, rate = given.rpartition("=")
    try:
        return _top(topic), round(SECOND / _positive(rate.lower().removesuffix("hz")))
    except (ValueError, OverflowError):
        raise InputError(
            f'"{given}" is no rate. Give messages a second, as in --max-rate 5 or --max-rate /ATTITUDE=0.5.'
        ) from None


def _positive(text: str) -> float:
    if not (number := float(text)) > 0:
        raise ValueError(text)
    return number
