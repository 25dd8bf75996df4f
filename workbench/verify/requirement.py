"""What a run must show of one trigger's events. Making one validates it."""

from dataclasses import dataclass

from data_collection.trigger_rule import EVERY, TriggerRule
from infrastructure.errors import InputError
from infrastructure.times import format_duration
from workbench.backtest.text_table import counted

COUNTS = ("at_least", "at_most")
TIMES = ("min_time", "max_time")
MAX_NAME_LENGTH = 200
MAX_COUNT = 10**9


@dataclass(frozen=True, slots=True)
class RequirementRule:
    name: str
    trigger: str  # its key
    at_least: int | None = None  # events
    at_most: int | None = None
    min_time: int | None = None  # that its events are open, in all
    max_time: int | None = None
    description: str = ""

    def __post_init__(self) -> None:
        if not self.name.strip() or len(self.name) > MAX_NAME_LENGTH:
            raise InputError(f"a requirement's name has 1 to {MAX_NAME_LENGTH} characters.", "name")
        if not (self.at_least or self.min_time) and self.at_most is None and self.max_time is None:
            raise self._error("asks for nothing. Give it at_most, max_time, or at_least or min_time above 0.")
        for name in COUNTS:
            if (getattr(self, name) or 0) > MAX_COUNT:
                raise self._error(f"counts at most {MAX_COUNT:,} events.", name)
        for lower, upper in (COUNTS, TIMES):
            low, high = getattr(self, lower), getattr(self, upper)
            if low is not None and high is not None and low > high:
                raise self._error(f"can never pass: its {lower} is above its {upper}.", lower)

    @property
    def is_timed(self) -> bool:
        return self.min_time is not None or self.max_time is not None

    @property
    def demand(self) -> str:
        """Such as "at most 2 events, at most 5s in all"."""
        parts = []
        if self.at_least and self.at_least == self.at_most:
            parts.append(f"exactly {counted(self.at_least, 'event')}")
        else:
            if self.at_least:
                parts.append(f"at least {counted(self.at_least, 'event')}")
            if self.at_most is not None:
                parts.append(f"at most {counted(self.at_most, 'event')}" if self.at_most else "no event")
        if self.min_time:
            parts.append(f"at least {format_duration(self.min_time)} in all")
        if self.max_time is not None:
            parts.append(f"at most {format_duration(self.max_time)} in all")
        return ", ".join(parts)

    def is_met(self, events: int, time_open: int) -> bool:
        bounds = (self.at_least, events, self.at_most), (self.min_time, time_open, self.max_time)
        return all((low or 0) <= found and (high is None or found <= high) for low, found, high in bounds)

    def check_trigger(self, trigger: TriggerRule) -> None:
        """Either of these would pass whatever happened."""
        if not trigger.creates_event:
            raise self._error(f'counts events, but trigger "{trigger.key}" creates none.', "trigger")
        if self.is_timed and trigger.fire == EVERY:
            raise self._error(
                f'limits a time, but the events of trigger "{trigger.key}" have no length. '
                'Give the trigger "fire: once".',
                "max_time" if self.min_time is None else "min_time",
            )

    def _error(self, problem: str, *path: str) -> InputError:
        return InputError(f'requirement "{self.name}" {problem}', *path)
