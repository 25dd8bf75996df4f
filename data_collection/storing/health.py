"""Adding to each trigger's counts."""

from collections.abc import Mapping

from django.db import connection
from django.utils import timezone

from data_collection.effects import TriggerHealth
from data_collection.models import Trigger
from infrastructure.storable import storable_text

MAX_REASON_LENGTH = 1000
_ADD_COUNTS = f"""
    UPDATE {Trigger._meta.db_table} SET
        fired_count = fired_count + %s, error_count = error_count + %s, unknown_count = unknown_count + %s,
        unknown_event_type_count = unknown_event_type_count + %s,
        last_unknown = COALESCE(%s, last_unknown),
        last_error = COALESCE(%s, last_error), last_error_at = COALESCE(%s, last_error_at)
    WHERE "key" = %s
"""


def add_health(by_trigger: Mapping[str, TriggerHealth]) -> None:
    if not by_trigger:
        return
    now = connection.ops.adapt_datetimefield_value(timezone.now())
    additions = [
        (
            health.fired,
            health.errors,
            health.unknown.total(),
            health.unknown_event_types,
            _reason(health.unknown.most_common(1)[0][0]) if health.unknown else None,
            _reason(health.last_error) if health.last_error else None,
            now if health.last_error else None,
            key,
        )
        for key, health in by_trigger.items()
    ]
    with connection.cursor() as cursor:
        cursor.executemany(_ADD_COUNTS, additions)


def _reason(text: str) -> str:
    return storable_text(text[:MAX_REASON_LENGTH])
