"""Whether a stream does its job, for every page that says so."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from functools import cache

from django.utils import timezone

from infrastructure.errors import InputError, suggestion
from infrastructure.outbox.models import Delivery, Lane
from streams.forwarding import KIND, address_of
from streams.language.syntax import Name, walk
from streams.models import Stream
from telemetry.history.catalog import fields_seen
from telemetry.history.field_types import has_field
from telemetry.models import RejectedMessage


@dataclass(frozen=True, slots=True)
class Health:
    state: str
    problem: str = ""


class _Traffic:
    """Read once, however many streams are judged."""

    def __init__(self) -> None:
        self.fields_on = cache(fields_seen)
        self.rejected = RejectedMessage.objects.filter(received__gte=timezone.now() - timedelta(days=1))
        self.rejecting = set(self.rejected.order_by().values_list("topic", flat=True).distinct())


def health_of(stream: Stream, traffic: _Traffic | None = None) -> Health:
    if not stream.is_active:
        return Health("off")
    return next(
        _problems(stream, traffic or _Traffic()), Health("running" if stream.points else "no points yet")
    )


def ailing_streams() -> Iterator[tuple[Stream, Health]]:
    traffic = _Traffic()
    for stream in Stream.objects.filter(is_active=True):
        if (health := health_of(stream, traffic)).problem:
            yield stream, health


def _problems(stream: Stream, traffic: _Traffic) -> Iterator[Health]:
    if stream.last_error or stream.over_limit:
        yield Health("had errors", stream.last_error or f"Left out by a limit: {stream.over_limit:,}.")
    if stream.target in traffic.rejecting:
        reason = traffic.rejected.filter(topic=stream.target).values_list("reason", flat=True).first()
        yield Health("rows refused", f"{stream.target} rejected a message. {reason}")
    if stream.forward_url:
        lane = Lane.id_for(KIND, address_of(stream))
        failing = Lane.objects.filter(id=lane, failures__gt=0)
        failed = Delivery.objects.filter(state=Delivery.State.FAILED, lane=lane).order_by("-id")
        for rows in (failing, failed):
            if (reason := rows.values_list("last_error", flat=True).first()) is not None:
                yield Health("not forwarded", f"Forwarding failed. {reason}")
    fields = traffic.fields_on(stream.source)
    for name in _fields_needed(stream):
        if not has_field(fields, name):
            yield Health(
                "field missing", f'No message on {stream.source} has "{name}".{suggestion(name, fields)}'
            )
    if stream.skipped_values and (not stream.rows or 2 * stream.skipped_values >= stream.points):
        yield Health("values skipped", f"Values that were no number: {stream.skipped_values:,}.")


def _fields_needed(stream: Stream) -> list[str]:
    """A condition may well name a field that is seldom sent, so it counts only while no point has met it."""
    try:
        rule = stream.to_rule()
    except InputError:
        return []
    asked = walk(rule.condition) if rule.condition and not stream.points else ()
    names = (one.name for one in asked if isinstance(one, Name) and not one.is_time)
    return [
        *(name for column in rule.columns for name in column.fields if name not in ("", "*")),
        *rule.keys,
        *names,
    ]
