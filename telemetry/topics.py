"""How a topic's messages give their device and their time."""

from dataclasses import dataclass, field, replace
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from telemetry.errors import InputError, suggestion
from telemetry.fields import read_field
from telemetry.times import YEAR_2000, read_time

NO_FIELD = "none"
DEVICE_FIELDS = ("device", "device_id", "deviceId", "robot", "robot_id", "sensor_id", "asset_id", "assetId")
TIME_FIELDS = ("time", "timestamp", "ts", "stamp", "header.stamp", "datetime", "date")
LONGEST_DEVICE = 500


@dataclass(frozen=True, slots=True)
class TopicSettings:
    """A field that is "" is taken from the first message; one that is `none` is not used.

    Line protocol and stream rows bring their own time and series. Their topics keep both fields unset,
    and then the series is the device.
    """

    name: str
    device_field: str = ""
    time_field: str = ""
    timezone: str = "UTC"
    max_delay: int = 0
    zone: ZoneInfo = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        try:
            object.__setattr__(self, "zone", ZoneInfo(self.timezone))
        except (KeyError, ValueError, OSError):
            hint = suggestion(self.timezone, available_timezones())
            raise InputError(f'"{self.timezone}" is not a time zone.{hint}', "timezone") from None

    def completed_from(self, payload: dict[str, Any]) -> "TopicSettings":
        """These settings, with each unset field decided by the topic's first message."""
        devices = (name for name in DEVICE_FIELDS if device_name(payload.get(name)) is not None)
        times = (name for name in TIME_FIELDS if (read_time(read_field(payload, name)) or 0) >= YEAR_2000)
        return replace(
            self,
            device_field=self.device_field or next(devices, NO_FIELD),
            time_field=self.time_field or next(times, NO_FIELD),
        )


@dataclass(slots=True)
class TopicCounts:
    """Counts since the effects were last taken."""

    messages: int = 0  # accepted, late ones included
    late: int = 0
    ahead: int = 0  # by more than five minutes
    rejected: int = 0
    last_received: int = 0
    longest_lag: int = 0  # of `received` behind a message's time, sampled


def device_name(value: object) -> str | None:
    """A device field's value as text, so that 7, 7.0 and "7" are one device; None if it can name none."""
    if type(value) is str:
        return value if 0 < len(value) <= LONGEST_DEVICE and value.isprintable() else None
    if type(value) is int or type(value) is float:
        return str(value).removesuffix(".0")
    return None
