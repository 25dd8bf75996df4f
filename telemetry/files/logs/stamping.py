"""Gives each message of a log or a bridge the device and the time, in the fields where the engine looks for them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from infrastructure.times import YEAR_2000, to_iso
from telemetry.fields import path_steps
from telemetry.files.logs.log import Log, Source
from telemetry.files.options import Target
from telemetry.files.rows import Rows
from telemetry.messages import Payload
from telemetry.reading.names import unit_in_name
from telemetry.topics import NO_FIELD, TopicSettings

KEPT_AS = "own_"  # before the name of a message's own field, where the log's device or time takes its place


def stamp_fields(given: TopicSettings, fields: frozenset[str]) -> TopicSettings:
    """The topic's own, completed by `device` and `time`. Where a rule reads a field so named, it is left alone."""
    read = {path_steps(path)[0] for path in fields}
    device, time = (f"log_{name}" if name in read else name for name in ("device", "time"))
    is_unset = not given.device_field or "device_field" in given.unconfirmed
    return replace(
        given,
        device_field=device if is_unset else given.device_field,
        time_field=time if given.time_field in ("", NO_FIELD) else given.time_field,
        unconfirmed=(),
    )


def settings_for(log: Log, topic: str) -> TopicSettings:
    target = log.wanted.target(topic) or Target(TopicSettings(topic))
    settings = stamp_fields(target.settings, target.fields)
    return replace(
        settings,
        name=topic,
        device_field=log.device_columns.get(topic) or settings.device_field,
        time_unit=settings.time_unit or ("ns" if log.start < YEAR_2000 else ""),
    )


def stamper(settings: TopicSettings, device: str | None) -> Callable[[Payload, int], None]:
    """It changes a payload in place. With no `device`, the payload keeps its own."""
    device_field = settings.device_field if device is not None and settings.device_field != NO_FIELD else ""
    time_field = settings.time_field
    as_text = (settings.time_unit or unit_in_name(time_field)) not in ("", "ns")

    def stamp(payload: Payload, time: int) -> None:
        if device_field in payload:
            payload[KEPT_AS + device_field] = payload[device_field]
        if time_field in payload:
            payload[KEPT_AS + time_field] = payload[time_field]
        if device_field:
            payload[device_field] = device
        payload[time_field] = to_iso(time) if as_text else time

    return stamp


def stamped(log: Log, source: Source, device: str, topics: Mapping[str, TopicSettings]) -> Iterator[Rows]:
    stamps = {
        topic: stamper(topics[topic], None if topic in log.device_columns else device) for topic in log.topics
    }
    for rows in source():
        log.file.on_progress()
        for topic, time, payload in zip(rows.label_each(), rows.received, rows.payloads, strict=True):
            stamps[topic](payload, time)
        yield rows
