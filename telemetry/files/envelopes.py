"""Envelopes: JSON Lines that hold each message with its topic and the time it was received."""

from collections.abc import Iterator
from typing import Any, TypeGuard

import orjson

from infrastructure.errors import InputError
from infrastructure.times import EARLIEST, parse_time, to_iso
from telemetry.files.input_file import InputFile
from telemetry.files.json_rows import json_blocks
from telemetry.files.rows import Label, Rows
from telemetry.messages import Batch, Origin, OutageMark, Series
from telemetry.topic_names import topic_name


def envelope_lines(item: Batch | OutageMark) -> bytes:
    return b"".join(orjson.dumps(envelope) + b"\n" for envelope in _envelopes(item))


def _envelopes(item: Batch | OutageMark) -> Iterator[dict[str, Any]]:
    if isinstance(item, OutageMark):
        outage = {"source": item.source, "ended": item.ended, "topics": item.topics}
        if item.kind != "outage":
            outage["kind"] = item.kind
        yield {"received": to_iso(item.at), "outage": outage}
        return
    for index, (payload, received) in enumerate(zip(item.payloads, item.received_each(), strict=True)):
        envelope = {"topic": item.topic, "received": to_iso(received), "payload": payload}
        if item.times is not None:
            envelope["time"] = to_iso(item.times[index])
        if item.series is not None:
            envelope["series"] = item.series[index]
        if item.origin is not None:
            envelope["origin"] = item.origin
        if item.retained:
            envelope["retained"] = True
        yield envelope


def is_envelope(row: object) -> bool:
    return (
        isinstance(row, dict) and "received" in row and ("outage" in row or {"topic", "payload"} <= set(row))
    )


def envelope_rows(file: InputFile) -> Iterator[Rows]:
    """In file order. As in a live run, `received` never goes back."""
    clock = EARLIEST
    for lines, envelopes in json_blocks(file):
        received, payloads, labels = [], [], []
        for line, envelope in zip(lines, envelopes, strict=True):
            try:
                moment, payload, label = _read_envelope(envelope)
            except InputError as mistake:
                file.skip(line, mistake.message)
                continue
            received.append(clock := max(clock, moment))
            payloads.append(payload)
            labels.append(label)
        if received:
            yield Rows(received, payloads, labels)


def _read_envelope(row: Any) -> tuple[int, Any, Label]:
    """Its `received`, its payload or outage mark, and the rest."""
    if not is_envelope(row):
        raise InputError('An envelope needs "topic", "received" and "payload".')
    received = parse_time(row["received"])
    match row:
        case {"outage": {"source": str(source), **rest}} if _texts(topics := rest.get("topics", [])):
            kind: Any = rest.get("kind", "outage")
            if kind not in ("outage", "heartbeat", "overdue"):
                raise InputError('The "kind" of an outage is "outage", "heartbeat" or "overdue".')
            mark = OutageMark(received, source, rest.get("ended") is True, tuple(topics), kind)
            return received, mark, Label("")
        case {"outage": _}:
            raise InputError('"outage" needs a "source", and its "topics" are a list of names.')
    if not isinstance(row["topic"], str):
        raise InputError('"topic" must be text, such as "/robot/status".')
    time = None if row.get("time") is None else parse_time(row["time"])
    series, origin = _series(row.get("series")), _origin(row.get("origin"))
    label = Label(topic_name(row["topic"]), series, time, origin, row.get("retained") is True)
    return received, row["payload"], label


def _texts(values: object) -> TypeGuard[list[str]]:
    return isinstance(values, list) and all(isinstance(value, str) for value in values)


def _series(given: object) -> Series | None:
    match given:
        case None:
            return None
        case {"tags": dict(tags), "device": str() | None as device} if _texts(list(tags.values())):
            return Series(tags, device)
    raise InputError('"series" needs "tags", whose values are text, and "device".')


def _origin(given: object) -> Origin | None:
    match given:
        case None:
            return None
        case {"generator": str(generator), "version": int(version), "run": int(run), **rest}:
            return Origin(
                generator, version, run, rest.get("simulated") is not False, rest.get("deliver") is True
            )
    raise InputError('"origin" needs "generator", "version" and "run".')
