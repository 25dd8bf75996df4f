"""Reads a topic's messages: splits them, and gives each its device, its time and its computed fields.

Every way in and every replay comes through here. It has no look-ahead and no clock, so its results do not depend
on how the messages are cut into batches, or on where it was saved and restored.
"""

from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Any

from infrastructure.errors import InputError
from infrastructure.times import FAR_AHEAD, YEAR_2000, format_duration, from_datetime
from telemetry.devices import MAX_DEVICE_LENGTH, device_name
from telemetry.fields import ABSENT, read_column, read_field
from telemetry.messages import Batch, Payload, Rejection
from telemetry.reading.clocks import LocalClocks, TimeField, local_time
from telemetry.reading.each import split_message
from telemetry.reading.search import FieldSearch, FieldsFound
from telemetry.topic_names import EVENTS_TOPIC
from telemetry.topics import NO_FIELD, TopicCounts, TopicSettings

SERIES = "series()"  # in place of a device field, for points and rows
_UNIT_HINT = "To use a clock that counts from boot, set the topic's time_unit."
EVENTS_SETTINGS = TopicSettings(EVENTS_TOPIC, device_field="device", time_field="fired")


class TopicReader:
    def __init__(self, settings: TopicSettings, saved: dict[str, Any] | None = None) -> None:
        self.settings = settings  # as given, with the fields that have been found for good
        self.keyed_by = ""  # what tells devices apart: a field, SERIES or NO_FIELD; "" before any message
        self.time_field: TimeField | None = None
        self.search = FieldSearch.restored(saved) if saved else FieldSearch()
        self.clocks = LocalClocks()
        self.configure(settings)

    def configure(self, settings: TopicSettings) -> None:
        self.settings = settings
        if self.keyed_by and settings.device_field:
            self.keyed_by = settings.device_field
        path = settings.time_field or self.search.time_on_trial
        zone = settings.zone if settings.timezone else None
        self.time_field = None if path in ("", NO_FIELD) else TimeField(path, zone, settings.time_unit)
        self.search.configure(settings)

    @property
    def timed_by(self) -> str:
        """Differs between two readers whose times cannot be compared."""
        field = self.time_field
        return f"{field.path} {self.settings.zone} {self.settings.time_unit}".strip() if field else ""

    def read(self, batch: Batch, counts: TopicCounts) -> Iterator[Batch | Rejection | FieldsFound]:
        """The accepted messages, with `devices` and `times`. FieldsFound comes before those that it applies to."""
        if self.settings.each and batch.series is None:
            batch = yield from self._split(batch)
        batch = yield from _only_objects(batch)
        if not batch.payloads:
            return
        start = 0
        if batch.series is not None or self.keyed_by == SERIES:
            yield from self._key_by(self.settings.device_field or SERIES)
        elif self.search.is_needed:
            for place, found in self.search.run(batch, self.keyed_by, self.time_field):
                yield from self._read_part(batch.part(start, place), counts)
                start = place
                self.configure(found.settings)
                self.keyed_by = found.keyed_by
                yield found
        elif self.keyed_by != self.settings.device_field:
            yield from self._key_by(self.settings.device_field)
        yield from self._read_part(batch.part(start, len(batch.payloads)), counts)

    def _key_by(self, keyed_by: str) -> Iterator[FieldsFound]:
        if keyed_by != self.keyed_by:
            self.keyed_by = keyed_by
            yield FieldsFound(self.settings, keyed_by)

    def _split(self, batch: Batch) -> Generator[Rejection, None, Batch]:
        payloads, places = [], []
        for place, payload in enumerate(batch.payloads):
            try:
                items = split_message(payload, self.settings)
            except InputError as mistake:
                yield Rejection(batch.topic, batch.received_at(place), mistake.message, payload)
            else:
                payloads += items
                places += [place] * len(items)
        return replace(batch.only(places), payloads=payloads)

    def _read_part(self, batch: Batch, counts: TopicCounts) -> Iterator[Batch | Rejection]:
        if not batch.payloads:
            return
        batch = batch.with_columns(devices=(devices := read_devices(batch, self.keyed_by)))
        needs_device = self.keyed_by not in (NO_FIELD, SERIES) and self.settings is not EVENTS_SETTINGS
        if batch.sender and set(devices) != {batch.sender}:
            reason = f'Its token may publish only as "{batch.sender}", which "{self.keyed_by}" does not name.'
            for place in (place for place, device in enumerate(devices) if device != batch.sender):
                yield Rejection(
                    batch.topic, batch.received_at(place), reason, batch.payloads[place], devices[place]
                )
            batch = batch.only([place for place, device in enumerate(devices) if device == batch.sender])
        elif needs_device and None in devices:
            for place in (place for place, device in enumerate(devices) if device is None):
                payload = batch.payloads[place]
                yield Rejection(batch.topic, batch.received_at(place), self._why_no_device(payload), payload)
            batch = batch.only([place for place, device in enumerate(devices) if device is not None])
        if batch.payloads:
            for part in self._with_times(batch, counts) if batch.times is None else [batch]:
                yield self._with_results(part, counts) if self.settings.formulas else part

    def _with_results(self, batch: Batch, counts: TopicCounts) -> Batch:
        def note(place: int, cause: str) -> None:
            assert batch.devices
            counts.note(
                "uncomputed", batch.devices[place], batch.received_at(place), cause, batch.payloads[place]
            )

        return replace(batch, payloads=self.settings.formulas.applied(batch.payloads, note), body=None)

    def _why_no_device(self, payload: Payload) -> str:
        if read_field(payload, self.keyed_by) is ABSENT:
            return f'The message lacks "{self.keyed_by}", which is this topic\'s device field.'
        wanted = f"1 to {MAX_DEVICE_LENGTH} printable characters"
        return f'"{self.keyed_by}" names no device: it must be a number, or {wanted}.'

    def _with_times(self, batch: Batch, counts: TopicCounts) -> Iterator[Batch]:
        field, received = self.time_field, batch.received_each()
        if field is None:
            yield batch.with_columns(times=received)
            return
        times, is_local = field.read_all(batch.payloads) or ([], False)
        if (
            times
            and (min(times) >= YEAR_2000 or received[-1] < YEAR_2000 or field.counts_from_boot)
            and (not is_local or field.zone or self.clocks.are_all_on_utc(times, received))
        ):
            yield batch.with_columns(times=times)
            return
        batch, start = replace(batch, times=(times := [])), 0
        for place, (payload, device) in enumerate(zip(batch.payloads, batch.devices or (), strict=True)):
            time, is_new_clock = self._read_time(field, payload, device, received[place], counts)
            times.append(time)
            if is_new_clock:
                if place > start:
                    yield batch.part(start, place)
                yield replace(batch.part(place, start := place + 1), new_clock=True)
        if start < len(times):
            yield batch.part(start, len(times))

    def _read_time(
        self, field: TimeField, payload: Payload, device: str | None, received: int, counts: TopicCounts
    ) -> tuple[int, bool]:
        """Also whether the device's times are corrected in a new way from this one on."""
        value, time = field.value(payload), field.read(payload)
        if time is None:
            cause = (
                f'The message lacks "{field.path}"' if value is ABSENT else f'"{field.path}" holds no time'
            )
            counts.note("untimed", device, received, f"{cause}, so its arrival was used.", payload)
            return received, False
        if received >= YEAR_2000 and field.is_unset(value, time):
            cause = (
                f'"{field.path}" is from a clock that was never set, so the arrival was used. {_UNIT_HINT}'
            )
            counts.note("corrected", device, received, cause, payload)
            return received, False
        if (local := local_time(value)) is None:
            return time, False
        if field.zone:
            first, second = (from_datetime(local.replace(tzinfo=field.zone, fold=fold)) for fold in (0, 1))
            if second > first:
                time = self.clocks.in_repeated_hour(device or "", time, time + second - first, received)
            return time, False
        offset, is_news = self.clocks.offset(device or "", time, received)
        if offset:
            way = f"{format_duration(abs(offset))} {'ahead of' if offset > 0 else 'behind'} UTC"
            counts.note("corrected", device, received, f"Its clock is on local time, {way}.", payload)
        return time - offset, is_news

    def lag_of(self, batch: Batch) -> int:
        """Of a batch that has been read: how long its first message took. A clock on local time says nothing."""
        assert batch.times and batch.devices
        lag = batch.received_at(0) - batch.times[0]
        is_in_doubt = lag > FAR_AHEAD and (batch.devices[0] or "") in self.clocks.by_device
        return 0 if is_in_doubt or (self.time_field and self.time_field.counts_from_boot) else lag


def read_devices(batch: Batch, keyed_by: str) -> list[str | None]:
    """None for a message that names none. The payloads must be objects."""
    if keyed_by == SERIES and batch.series:
        return [series.device for series in batch.series]
    if keyed_by in ("", NO_FIELD, SERIES):
        return [None] * len(batch.payloads)
    values = read_column(batch.payloads, keyed_by)
    try:
        if "".join(values).isprintable() and all(values) and max(map(len, values)) <= MAX_DEVICE_LENGTH:
            return values
    except TypeError:
        pass
    return list(map(device_name, values))


def _only_objects(batch: Batch) -> Generator[Rejection, None, Batch]:
    if set(map(type, batch.payloads)) <= {dict}:
        return batch
    for place, payload in enumerate(batch.payloads):
        if type(payload) is not dict:
            yield Rejection(
                batch.topic, batch.received_at(place), "The message is not a JSON object.", payload
            )
    return batch.only([place for place, payload in enumerate(batch.payloads) if type(payload) is dict])
