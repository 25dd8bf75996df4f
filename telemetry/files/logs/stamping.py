"""Gives each message of a log the device and the time, in the fields where the engine looks for them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from infrastructure.times import YEAR_2000, to_iso
from telemetry.fields import path_steps
from telemetry.files.logs.log import Log, Source
from telemetry.files.rows import Rows
from telemetry.reading.names import unit_in_name
from telemetry.topics import NO_FIELD, TopicSettings

KEPT_AS = "own_"  # before the name of a message's own field, where the log's device or time takes its place


def settings_for(log: Log, topic: str) -> TopicSettings:
    """The topic's own, completed by `device` and `time`. Where a rule reads a field so named, it is left alone."""
    target = log.wanted.target(topic)
    given = target.settings if target else TopicSettings(topic)
    read = {path_steps(path)[0] for path in target.fields} if target else set()
    device, time = (f"log_{name}" if name in read else name for name in ("device", "time"))
    is_unset = not given.device_field or "device_field" in given.unconfirmed
    return replace(
        given,
        name=topic,
        device_field=log.device_columns.get(topic) or (device if is_unset else given.device_field),
        time_field=time if given.time_field in ("", NO_FIELD) else given.time_field,
        time_unit=given.time_unit or ("ns" if log.start < YEAR_2000 else ""),
        unconfirmed=(),
    )


def stamped(log: Log, source: Source, device: str, topics: Mapping[str, TopicSettings]) -> Iterator[Rows]:
    stamps = {}
    for topic in log.topics:
        settings = topics[topic]
        has_device = settings.device_field == NO_FIELD or topic in log.device_columns
        as_text = (settings.time_unit or unit_in_name(settings.time_field)) not in ("", "ns")
        stamps[topic] = "" if has_device else settings.device_field, settings.time_field, as_text
    for rows in source():
        log.file.on_progress()
        for topic, time, payload in zip(rows.label_each(), rows.received, rows.payloads, strict=True):
            device_field, time_field, as_text = stamps[topic]
            if device_field in payload:
                payload[KEPT_AS + device_field] = payload[device_field]
            if time_field in payload:
                payload[KEPT_AS + time_field] = payload[time_field]
            if device_field:
                payload[device_field] = device
            payload[time_field] = to_iso(time) if as_text else time
        yield rows
