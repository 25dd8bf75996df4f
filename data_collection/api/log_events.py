"""`/api/events/?trial=` for an uploaded log, whose events are kept apart from the live ones."""

from datetime import datetime
from typing import Any

import orjson
from django.db.models import QuerySet
from django.http import QueryDict
from django_filters import rest_framework as filters
from rest_framework.exceptions import ValidationError

from data_collection.models import Event, EventType, LogEvent, Trial
from infrastructure.api.filters import MomentFilter
from infrastructure.models.validated import read_id
from infrastructure.times import from_datetime, parse_time, to_datetime

_AS_RECORDED = ("values", "metadata", "retracted", "late", "end_reason", "rises")
_PAGING = ("cursor", "page_size", "ordering", "format")


def _by_time(rows: QuerySet[LogEvent], lookup: str, moment: datetime) -> QuerySet[LogEvent]:
    return rows.filter(**{lookup: from_datetime(moment)})


class _Filter(filters.FilterSet):
    trigger = filters.CharFilter()
    device = filters.CharFilter(strip=False)
    event_type = filters.CharFilter()
    level = filters.CharFilter()
    since = MomentFilter("fired__gte", method=_by_time)
    until = MomentFilter("fired__lt", method=_by_time)


def log_trial(query: QueryDict) -> Trial | None:
    key = read_id(query.get("trial", ""))
    return Trial.objects.exclude(log="").filter(pk=key).first() if key else None


def log_events(trial: Trial, query: QueryDict) -> QuerySet[LogEvent]:
    if unfit := query.keys() - {"trial", *_PAGING, *_Filter.base_filters}:
        advice = f"An uploaded log's events are chosen only by {', '.join(_Filter.base_filters)}."
        raise ValidationError({name: [advice] for name in unfit})
    return _Filter(query, trial.log_events.all()).qs


def as_event(row: LogEvent) -> Event:
    """It is not stored, so it has no id."""
    record: dict[str, Any] = orjson.loads(row.record)
    times = {
        name: record[name] and to_datetime(parse_time(record[name])) for name in ("start", "fired", "end")
    }
    return Event(
        trial_id=row.trial_id,
        trigger_key=row.trigger,
        event_type=EventType(name=row.event_type, level=row.level),
        device=row.device,
        is_open=row.is_open,
        received_datetime=times["fired"],
        **{f"{name}_datetime": time for name, time in times.items()},
        **{key: record[key] for key in _AS_RECORDED if key in record},
    )
