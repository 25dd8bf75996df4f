"""Reads the time of each row."""

from dataclasses import dataclass, field, replace
from datetime import UTC
from typing import Any

from infrastructure.times import HOUR, MINUTE, YEAR_2000, from_datetime, read_time, read_times, to_iso
from telemetry.devices import device_name
from telemetry.fields import ABSENT, read_column, read_field
from telemetry.files import dates
from telemetry.files.names import shown
from telemetry.messages import Payload
from telemetry.reading.clocks import TimeField, local_time


@dataclass(slots=True)
class TimeColumn:
    """A time that the live engine would read otherwise is written back into its payload as ISO 8601."""

    source: TimeField
    time_format: str = ""
    beside: str = ""  # the column with the date or the time of day, where the two are apart
    is_before_2000: bool = False  # as from a clock that counts from boot
    # For the hour that comes twice.
    runs_backward: bool = False
    device_column: str = ""
    last: dict[str | None, tuple[int, int]] = field(default_factory=dict)  # by device: its time, and its step

    @property
    def path(self) -> str:
        return self.source.path

    def anew(self, device_column: str = "") -> "TimeColumn":
        """For another pass over the file."""
        return replace(self, device_column=device_column, last={})

    def read_all(self, payloads: list[Payload]) -> list[Any]:
        """The time of each row, or None."""
        times: list[Any] | None = None
        if not self.beside and self.time_format in ("", dates.EPOCH):
            times = read_times(read_column(payloads, self.path), self.source.zone or UTC, self.source.unit)
        if times and (self.is_before_2000 or min(times) >= YEAR_2000):
            return times
        return [None if self.is_unset(payload, time := self.read(payload)) else time for payload in payloads]

    def is_unset(self, payload: Payload, time: int | None) -> bool:
        return (
            time is not None and not self.is_before_2000 and self.source.is_unset(self.value(payload), time)
        )

    def value(self, payload: Payload) -> Any:
        value = read_field(payload, self.path)
        if not self.beside:
            return value
        other = read_field(payload, self.beside)
        date, clock = (other, value) if dates.is_time_of_day(value) else (value, other)
        if ABSENT in (date, clock):
            return ABSENT
        return f"{dates.date_alone(date) or date} {clock}"

    def read(self, payload: Payload) -> int | None:
        value, zone = self.value(payload), self.source.zone or UTC
        forced = self.time_format == dates.SERIAL or "%" in self.time_format
        moment = None if forced else read_time(value, zone, self.source.unit)
        if moment is None:
            value = dates.respell(value, self.time_format)
            moment = read_time(value, zone)
            if moment is None:
                return None
            payload[self.path] = value
        elif self.beside:
            payload[self.path] = value
        return moment if str(zone).startswith("UTC") else self._in_order(payload, value, moment)

    def why_none(self, payload: Payload) -> str:
        value = self.value(payload)
        if value is ABSENT:
            lacking = self.beside if read_field(payload, self.path) is not ABSENT else self.path
            return f'This row has no "{lacking}".'
        time = read_time(value)
        problem = "is from a clock that was never set" if self.is_unset(payload, time) else "is not a time"
        return f'{shown(value)} in "{self.path}" {problem}.'

    def _in_order(self, payload: Payload, value: Any, moment: int) -> int:
        """When clocks go back, an hour comes twice. A row is in the pass that keeps its device's rows in order."""
        device = device_name(read_field(payload, self.device_column))
        previous, step = self.last.get(device, (None, 0))
        if local := local_time(value):
            first, second = (
                from_datetime(local.replace(tzinfo=self.source.zone, fold=fold)) for fold in (0, 1)
            )
            if second > first:
                moment = self._pass(moment, moment + second - first, previous, step)
                payload[self.path] = to_iso(moment)
        self.last[device] = moment, 0 if previous is None else min(abs(moment - previous), HOUR)
        return moment

    def _pass(self, first: int, second: int, previous: int | None, step: int) -> int:
        sign, near, far = (-1, second, first) if self.runs_backward else (1, first, second)
        if previous is None or sign * (near - previous) > 0 or sign * (previous - far) > MINUTE:
            return near
        if sign * (previous - near) > MINUTE:
            return far
        # About the time of the row before: a repeat in a fast log, but the next hour in an hourly one.
        return min(near, far, key=lambda moment: abs(moment - previous - sign * step))
