"""The stored triggers, as the engine takes them."""

import logging
from itertools import groupby
from operator import itemgetter
from typing import Any

from django.db import connection
from django.db.models import QuerySet

from data_collection.models import EventType, Trigger
from data_collection.models.triggers import SETTINGS, load_with_parts, stored_names
from data_collection.trigger_rule import Names, TriggerRule
from infrastructure.errors import InputError

logger = logging.getLogger(__name__)

_SOURCE = (
    *("pk", "key", "name", "version", "load_error", "creates_event", "event_type__name", *SETTINGS),
    "condition_variables__variable",
    *(
        f"requested_dataset__{name}"
        for name in ("pk", "name", "destination_url", "payload", "when", "method")
    ),
)
_built: dict[tuple[Any, ...], TriggerRule] = {}  # by all that each was made of; those of the last load


def load_triggers() -> tuple[TriggerRule, ...]:
    """The active ones, oldest first. One that no longer validates is left out, and shows why."""
    global _built
    active = Trigger.objects.filter(is_active=True).order_by("id")
    names = stored_names()
    rows = raw_rows(active.values_list(*_SOURCE))
    sources = {pk: (*names.values(), frozenset(some)) for pk, some in groupby(rows, itemgetter(0))}
    rules = {pk: _built.get(source) for pk, source in sources.items()}
    if new := [pk for pk, rule in rules.items() if rule is None]:
        for trigger in load_with_parts(active.filter(pk__in=new) if len(new) < 500 else active):
            rules[trigger.pk] = _build(trigger, names)
    _built = {source: rule for pk, source in sources.items() if (rule := rules[pk])}
    return tuple(_built.values())


def _build(trigger: Trigger, names: Names) -> TriggerRule | None:
    try:
        rule, mistake = trigger.to_rule(names), ""
    except InputError as error:
        rule, mistake = None, error.message
        logger.warning("A trigger is not running: %s", mistake)
    if mistake != trigger.load_error:
        Trigger.objects.filter(pk=trigger.pk, version=trigger.version).update(load_error=mistake)
    return rule


def load_event_types() -> dict[str, str]:
    return dict(EventType.objects.values_list("name", "level"))


def raw_rows(rows: "QuerySet[Any, Any]") -> list[tuple[Any, ...]]:
    """A `values_list` with nothing decoded: a quick and exact way to see whether anything has changed."""
    with connection.cursor() as cursor:
        cursor.execute(*rows.query.sql_with_params())
        return cursor.fetchall()
