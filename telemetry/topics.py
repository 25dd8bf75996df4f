"""How a topic's messages give their device, their time and their computed fields."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from infrastructure.errors import InputError
from infrastructure.time_zones import read_time_zone
from infrastructure.times import TIME_UNITS
from telemetry.fields import path_steps
from telemetry.reading.clocks import time_fields_in
from telemetry.reading.formulas import Formulas
from telemetry.reading.names import find_device_field
from telemetry.topic_names import EVENTS_TOPIC

NO_FIELD = "none"


@dataclass(frozen=True, slots=True)
class TopicSettings:
    """A field that is "" is undecided, and is found in the messages; one that is `none` is not used.

    Line protocol and stream rows bring their own time and series. Their topics keep both fields unset,
    and then the series is the device.
    """

    name: str
    device_field: str = ""
    time_field: str = ""
    timezone: str = ""  # with none, UTC is tried first
    max_delay: int = 0
    time_unit: str = ""
    each: str = ""
    unconfirmed: tuple[str, ...] = ()  # the settings whose `none` no user is known to have chosen
    formulas: Formulas = Formulas()
    zone: ZoneInfo = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "zone", read_time_zone(self.timezone or "UTC"))
        if self.time_unit and self.time_unit not in TIME_UNITS:
            raise InputError(f'"{self.time_unit}" is not a unit of time. Use s, ms, us or ns.', "time_unit")

    def check_formulas(self) -> None:
        """For settings that a user gives. The device and the time are read before any formula."""
        if self.formulas and self.name == EVENTS_TOPIC:
            raise InputError(f"{EVENTS_TOPIC} has no computed fields.", "fields")
        for setting in ("device_field", "time_field"):
            if (name := path_steps(getattr(self, setting))[0]) in self.formulas.texts:
                problem = f'"{name}" cannot be both the {setting} and a computed field.'
                raise InputError(problem, "fields", str(name))

    def completed_from(self, payload: dict[str, Any]) -> "TopicSettings":
        """These settings, with each unset field that this message has under a usual name, and else `none`."""
        times = (found.path for found in time_fields_in(payload))
        return replace(
            self,
            device_field=self.device_field or find_device_field(payload) or NO_FIELD,
            time_field=self.time_field or next(times, NO_FIELD),
        )


# What is counted on a topic, each with its latest example.
ODDITIES = {
    "rejected": "Rejected",
    "late": "Late",
    "ahead": "From the future",  # by more than five minutes
    "untimed": "No readable time",
    "corrected": "Time corrected",
    "uncomputed": "Formula failed",
}


class Example(NamedTuple):
    device: str | None
    received: int
    cause: str
    payload: Any


@dataclass(slots=True)
class TopicCounts:
    """Counts since the effects were last taken."""

    messages: int = 0  # accepted, late ones included
    last_received: int = 0
    longest_lag: int = 0  # of `received` behind a message's time, sampled
    oddities: dict[str, int] = field(default_factory=dict)
    examples: dict[str, Example] = field(default_factory=dict)  # also of a device field that was "found" late
    # As they now stand: by setting, the fields that it may have to be.
    doubts: dict[str, list[str]] | None = None

    def note(self, oddity: str, device: str | None, received: int, cause: str, payload: Any) -> None:
        self.oddities[oddity] = self.oddities.get(oddity, 0) + 1
        self.examples[oddity] = Example(device, received, cause, payload)
