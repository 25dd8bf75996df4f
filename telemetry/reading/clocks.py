"""A message's time: how its field is read, and what is done about clocks that are unset or on local time."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from typing import Any

from infrastructure.times import DAY, FAR_AHEAD, HOUR, MINUTE, SECOND, YEAR_2000, read_time, read_times
from telemetry.fields import read_column, read_field
from telemetry.messages import Payload
from telemetry.reading.names import fields_in, unit_in_name, usual_time_fields, zone_in_name

OFFSET_TOLERANCE = 30 * SECOND
CORRECTED_FROM = 3  # messages in a row with one offset
MAX_DEVICES = 1_000_000
# Of the world's zones, in quarters of an hour.
_OFFSETS = {*range(-48, 57, 4), -38, -14, -10, 14, 18, 22, 23, 26, 35, 38, 42, 51, 55}
_QUARTER = 15 * MINUTE
_DATE_ALONE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_TIME_OF_DAY = re.compile(r"[0-9]{1,2}:[0-9]{2}(:[0-9]{2}([.,][0-9]+)?)?(Z|[-+][0-9:]{2,5})?")


class TimeField:
    """Reads one field as a time. A setting wins over what the field's name says."""

    def __init__(self, path: str, zone: tzinfo | None = None, unit: str = "") -> None:
        self.path = path
        self.zone = zone or zone_in_name(path)
        self.unit = unit or unit_in_name(path)
        self.counts_from_boot = bool(unit)

    def value(self, payload: Payload) -> Any:
        """A date or a time of day is completed by the field beside it that has the other half."""
        value = read_field(payload, self.path)
        if type(value) is not str or len(value) > 24:
            return value
        if _DATE_ALONE.fullmatch(value) and (clock := self._beside(payload, _TIME_OF_DAY)):
            return _joined(value, clock)
        if _TIME_OF_DAY.fullmatch(value) and (date := self._beside(payload, _DATE_ALONE)):
            return _joined(date, value)
        return value

    def read(self, payload: Payload) -> int | None:
        return read_time(self.value(payload), self.zone or UTC, self.unit)

    def read_all(self, payloads: list[Payload]) -> tuple[list[int], bool] | None:
        """The times, and whether they name no zone. None unless all are in one plain spelling."""
        values = read_column(payloads, self.path)
        times = read_times(values, self.zone or UTC, self.unit)
        return (times, local_time(values[0]) is not None) if times else None

    def is_unset(self, value: Any, time: int) -> bool:
        """Whether it is from a clock that was never set."""
        if time >= YEAR_2000 or self.counts_from_boot:
            return False
        return abs(time) < 365 * DAY or type(value) is not str or value[4:5] != "-"

    def _beside(self, payload: Payload, spelling: re.Pattern[str]) -> str:
        parent = self.path.rpartition(".")[0]
        holder = payload if self.path in payload else read_field(payload, parent)
        names = usual_time_fields(holder) if type(holder) is dict else []
        return next(
            (text for name in names if type(text := holder[name]) is str and spelling.fullmatch(text)), ""
        )


def _joined(date: str, clock: str) -> str:
    return f"{date}T{'0' * (clock[1] == ':')}{clock}"


def local_time(value: Any) -> datetime | None:
    """The value as a time, if it is text that names no zone."""
    try:
        moment = datetime.fromisoformat(value.strip()) if type(value) is str and value[4:5] == "-" else None
    except ValueError:
        return None
    return moment if moment and moment.tzinfo is None else None


def time_fields_in(payload: Payload) -> list[TimeField]:
    """Those with a usual name and a moment after 2000, the likeliest first. A date alone comes last."""
    fields = map(TimeField, usual_time_fields(path for path, _ in fields_in(payload)))
    found = [field for field in fields if (field.read(payload) or 0) >= YEAR_2000]
    return sorted(found, key=lambda field: is_date_alone(field.value(payload)))


def is_date_alone(value: Any) -> bool:
    return type(value) is str and bool(_DATE_ALONE.fullmatch(value))


@dataclass(slots=True)
class LocalClock:
    """What is known of a device whose times name no zone."""

    offset: int = 0  # from UTC, by which its times are corrected
    suspected: int = 0  # another offset
    streak: int = 0  # messages in a row that had that one
    time: int = 0  # of its last message that mattered
    received: int = 0


class LocalClocks:
    """Of one topic's devices. A device that is on UTC has none."""

    def __init__(self) -> None:
        self.by_device: dict[str, LocalClock] = {}
        self.changed: set[str] = set()

    def are_all_on_utc(self, times: list[int], received: list[int]) -> bool:
        """A quick check. If it fails, each message needs `offset`."""
        lags = [arrival - time for arrival, time in zip(received, times, strict=True)]
        return not self.by_device and min(lags) > -HOUR / 2 and max(lags) < HOUR / 2

    def offset(self, device: str, time: int, received: int) -> tuple[int, bool]:
        """How far the device's clock is from UTC, and whether this message is the first to show it."""
        quarters = (time - received + _QUARTER // 2) // _QUARTER
        seen = quarters * _QUARTER
        is_offset = quarters in _OFFSETS and abs(time - received - seen) <= OFFSET_TOLERANCE
        clock = self.by_device.get(device)
        if clock is None and not (is_offset and seen and len(self.by_device) < MAX_DEVICES):
            return 0, False
        if clock and not clock.streak and (not is_offset or seen == clock.offset):
            return clock.offset, False
        clock = self._edit(device)
        gap = received - clock.received
        # A meter that stamps the start of its interval is behind too, and a backlog passes through an offset.
        is_otherwise = -2 * gap <= seen < 0 == clock.offset or time - clock.time >= 2 * gap
        if not is_offset or seen == clock.offset:
            clock.streak = 0
        else:
            clock.streak = clock.streak + 1 if seen == clock.suspected and not is_otherwise else 1
            clock.suspected, clock.time, clock.received = seen, time, received
        if is_news := clock.streak >= CORRECTED_FROM:
            clock.offset, clock.streak = seen, 0
        if not (clock.offset or clock.streak):
            del self.by_device[device]
        return clock.offset, is_news

    def in_repeated_hour(self, device: str, first: int, second: int, received: int) -> int:
        """Which of two moments a local time means: the later if that has just come, or else by the device's order."""
        clock = self._edit(device)
        has_gone_back = first < clock.time <= second
        is_recent = received - second < second - first
        clock.time = second if second <= received + FAR_AHEAD and (is_recent or has_gone_back) else first
        return clock.time

    def take_changes(self) -> dict[str, LocalClock | None]:
        changed, self.changed = self.changed, set()
        return {device: self.by_device.get(device) for device in changed}

    def _edit(self, device: str) -> LocalClock:
        self.changed.add(device)
        return self.by_device.setdefault(device, LocalClock())
