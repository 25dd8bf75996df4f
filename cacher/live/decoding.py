"""What came off the bus, as what the engine takes."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import orjson

from cacher.sharding.share import HandedEvent, OwnBatch, Share
from gateways.mqtt.entries import RETAINED, outage_source, read_heartbeat
from infrastructure.errors import InputError, NewerFormatError
from telemetry.bus.contract import CHECKED, Arrival, MessageRun
from telemetry.bus.heartbeat import FIRST
from telemetry.bus.parts import all_payloads
from telemetry.line_protocol.entries import batch_of
from telemetry.messages import Batch, Origin, OutageMark, Rejection
from telemetry.payloads import MAX_DEPTH, has_long_number, parse_each, parse_json


@dataclass(frozen=True, slots=True)
class IntakeHeartbeat:
    received: int
    is_first: bool


@dataclass(frozen=True, slots=True)
class SourceHeartbeat:
    """The connection to `source`, which feeds `topics`, is alive."""

    received: int
    source: str
    topics: tuple[str, ...]


Input = Batch | Rejection | OutageMark | IntakeHeartbeat | SourceHeartbeat | HandedEvent


def decode(arrivals: list[Arrival | MessageRun], share: Share | None = None) -> list[Input]:
    """Neighbours on one topic become one batch, so that single publishes cost the engine little each.

    Of messages that are known to be no part of the `share`, only the times of arrival are left.
    """
    inputs: list[Input] = []
    for joins, group in groupby((item for arrival in arrivals for item in _decode(arrival, share)), _joins):
        items: list[Any] = list(group)
        inputs += [_joined(items)] if joins and len(items) > 1 else items
    return inputs


def topics_in(arrivals: list[Arrival | MessageRun]) -> set[str]:
    entries = [one.entry for one in arrivals if isinstance(one, Arrival)]
    within = {topic for entry in entries if entry.kind == "topics" for topic, _ in orjson.loads(entry.body)}
    return within | {one.topic if isinstance(one, MessageRun) else one.entry.topic for one in arrivals}


def _joins(item: Input) -> Any:
    is_small = (
        isinstance(item, Batch)
        and item.series is None
        and len(item.payloads) < 100
        and bool(item.payloads or item.body)
    )
    return (item.topic, item.origin, item.retained) if is_small and isinstance(item, Batch) else None


def _joined(batches: list[Batch]) -> Batch:
    payloads = [payload for batch in batches for payload in batch.payloads]
    received = [moment for batch in batches for moment in batch.received_each()]
    first = batches[0]
    bodies = [batch.body.strip() for batch in batches if batch.body and batch.payloads]
    items = (body[1:-1] if body.startswith(b"[") else body for body in bodies)
    body = b"[%b]" % b",".join(items) if all(batch.body for batch in batches) else None
    return Batch(
        first.topic,
        payloads,
        received or first.received,
        origin=first.origin,
        body=body,
        retained=first.retained,
    )


def _decode(arrival: Arrival | MessageRun, share: Share | None) -> Iterator[Input]:
    if isinstance(arrival, MessageRun):
        is_skipped = share and share.skips(arrival.topic)
        yield from [Batch(arrival.topic, [], arrival.received)] if is_skipped else _decode_run(arrival)
        return
    entry, received = arrival.entry, arrival.received
    try:
        if entry.kind == "pulse":
            yield IntakeHeartbeat(received, entry.body == FIRST)
        elif entry.kind == "heartbeat":
            heartbeat = read_heartbeat(entry)
            yield SourceHeartbeat(received, outage_source(heartbeat.session), tuple(heartbeat.topics))
        elif entry.kind == "outage":
            mark = OutageMark(**orjson.loads(entry.body))
            yield replace(mark, at=min(mark.at, received), topics=tuple(mark.topics))
        elif entry.kind == "rejected":
            yield Rejection(entry.options["topic"], received, entry.options["reason"], entry.body)
        elif entry.kind == "event":
            event = orjson.loads(entry.body)
            yield HandedEvent(**event | {"origin": event["origin"] and Origin(**event["origin"])})
        elif entry.kind == "topics":
            for topic, payloads in orjson.loads(entry.body):
                yield Batch(topic, [] if share and share.skips(topic) else payloads, received)
        elif share and share.skips(entry.topic):
            yield Batch(entry.topic, [], received)
        elif entry.kind == "parts":
            if share and (part := share.own_part(entry)):
                payloads = orjson.loads(part)
                # An empty one gets no body, so that it is not joined and its arrival counts.
                yield OwnBatch(entry.topic, payloads, received, body=part if payloads else None)
            else:
                yield Batch(entry.topic, all_payloads(entry), received)
        elif entry.kind == "lines":
            yield batch_of(entry, received)
        else:
            is_checked = CHECKED in entry.options
            value, body = (orjson.loads(entry.body), entry.body) if is_checked else parse_json(entry.body)
            yield Batch(
                entry.topic,
                value if type(value) is list else [value],
                received,
                origin=entry.origin,
                body=body,
                retained=RETAINED in entry.options,
            )
    except NewerFormatError:
        raise
    except (InputError, KeyError, ValueError, TypeError) as error:
        yield Rejection(entry.topic, received, str(error), entry.body)


def _decode_run(run: MessageRun) -> Iterator[Input]:
    array = b"[%b]" % b",".join(run.bodies)
    with suppress(orjson.JSONDecodeError):
        if _are_shallow(run.bodies) and not has_long_number(array):
            yield Batch(run.topic, list(map(orjson.loads, run.bodies)), run.received, body=array)
            return
    parsed = parse_each(run.bodies)
    start = 0
    for place in [place for place, value in enumerate(parsed) if type(value) is InputError]:
        if place > start:
            yield Batch(run.topic, parsed[start:place], run.received[start:place])
        yield Rejection(run.topic, run.received[place], parsed[place].message, run.bodies[place])
        start = place + 1
    if start < len(parsed):
        yield Batch(run.topic, parsed[start:], run.received[start:])


def _are_shallow(bodies: list[bytes]) -> bool:
    """Sure of it, by their length or else by their brackets."""
    longest = max(map(len, bodies))
    return longest <= 2 * MAX_DEPTH or (
        longest < 20_000 and max(body.count(b"{") + body.count(b"[") for body in bodies) <= MAX_DEPTH
    )
