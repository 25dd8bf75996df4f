"""MQTT tells a subscriber of no loss. This is what can be inferred, and how it is put to the user."""

import re
import time
from collections.abc import Iterable, Mapping

from gateways.mqtt.packets import MAX_IN_FLIGHT, MAX_NUMBER, Received
from infrastructure.times import DAY, SECOND, to_iso

Losses = dict[str, dict[str, int]]  # by kind: their "count", and when the last was found ("at")

DROPPED, SESSION, SET_BACK, THROTTLED = "dropped", "session", "set back", "throttled"
SHOWN_FOR = 7 * DAY
_EXPLANATIONS = {
    DROPPED: (
        "The broker dropped {count:,} of its messages for Tidegate, the last before {at}. Its queue was full, "
        "or they expired. In mosquitto, raise max_queued_messages."
    ),
    SESSION: (
        "At {at} the broker no longer had Tidegate's session, so what was published while Tidegate was away is "
        "lost. In mosquitto, set persistence true."
    ),
    SET_BACK: (
        "At {at} the broker had gone back to an older state, as after a crash, so messages may be lost or "
        "repeated. In mosquitto, lower autosave_interval."
    ),
    THROTTLED: (
        "At {at} a connection was at AWS IoT's limit of 100 messages a second, above which it discards them. "
        "Raise connections."
    ),
}

AWS_IOT_HOST = re.compile(r".+\.iot\.[a-z0-9-]+\.amazonaws\.com(\.cn)?")
AWS_IOT_FULL_RATE = 95  # messages a second, allowing for seconds that are not AWS's own
# A skip counts only after this many numbers in a row, which is the shortest default queue that mosquitto has had.
MIN_RUN = 100


def recent_losses(stored: Losses) -> Losses:
    return {kind: loss for kind, loss in stored.items() if loss["at"] > time.time_ns() - SHOWN_FOR}


def with_losses(stored: Losses, counts: Mapping[str, int]) -> Losses:
    losses = recent_losses(stored)
    for kind, count in counts.items():
        losses[kind] = {"count": count + losses.get(kind, {}).get("count", 0), "at": time.time_ns()}
    return losses


def explain_loss(kind: str, loss: dict[str, int]) -> str:
    return _EXPLANATIONS[kind].format(count=loss["count"], at=to_iso(loss["at"] // SECOND * SECOND))


class PacketNumbers:
    """Follows one session's. Mosquitto numbers a message before it queues it, so a skipped number is a loss.

    Other brokers reuse the lowest free number, or pick any. Their skips mean nothing.
    """

    def __init__(self) -> None:
        self._last = 0
        self._run = 0
        self._reuses = False
        self._has_reconnected = False

    @property
    def are_consecutive(self) -> bool:
        return self._run >= (MAX_IN_FLIGHT + 1 if self._reuses else MIN_RUN)

    def reconnected(self) -> None:
        self._has_reconnected = True

    def follow(self, messages: Iterable[Received]) -> dict[str, int]:
        """The losses that these show, by kind."""
        losses: dict[str, int] = {}
        for message in messages:
            if not message.number:
                continue
            skipped = (message.number - self._last - 1) % MAX_NUMBER
            is_back = skipped > MAX_NUMBER // 2
            if not skipped or not self._last:
                self._run += 1
            elif is_back and message.is_resent:
                continue
            elif is_back and self._has_reconnected and self.are_consecutive and message.number > 1:
                losses[SET_BACK], self._run = 1, 0
            elif message.number == 1 or message.number <= self._last <= MAX_IN_FLIGHT:
                self._reuses, self._run = True, 0
            elif self.are_consecutive:
                losses[DROPPED] = losses.get(DROPPED, 0) + skipped
            else:
                self._run = 0
            self._last, self._has_reconnected = message.number, False
        return losses
