"""The sentences of an answer."""

from dataclasses import dataclass, replace
from enum import StrEnum

from workbench.replay.wording import as_html


class Reason(StrEnum):
    FIRED = "fired"
    WOULD_FIRE = "would_fire"
    ALREADY_OPEN = "already_open"
    FALSE = "false"
    UNKNOWN = "unknown"
    NEVER_RECEIVED = "never_received"
    NO_MESSAGES = "no_messages"
    HOLD = "hold"
    COOLDOWN = "cooldown"
    COUNT = "count"
    MAX_AGE = "max_age"
    JUST_ENDED = "just_ended"
    FILLING = "filling"
    CLOSEST = "closest"
    COMPUTED = "computed"
    ANSWERED = "answered"
    UNANSWERED = "unanswered"
    WAITING = "waiting"
    NO_WAIT = "no_wait"
    NOT_SILENT = "not_silent"
    MAX_DELAY = "max_delay"
    OUTAGE = "outage"
    LATE = "late"
    REJECTED = "rejected"
    INACTIVE = "inactive"
    MADE_LATER = "made_later"
    CHANGED = "changed"
    UNKNOWN_DEVICE = "unknown_device"
    RETIRED = "retired"
    CUT_SHORT = "cut_short"


@dataclass(frozen=True, slots=True)
class Finding:
    reason: Reason
    text: str
    event: int | None = None  # the recorded event that it speaks of
    fired: int | None = None  # when the replay fired, if it says so

    @property
    def html(self) -> str:
        return as_html(self.text)

    def after(self, words: str) -> "Finding":
        first = self.text[0] if words.endswith(".") else self.text[0].lower()
        return replace(self, text=f"{words} {first}{self.text[1:]}")
