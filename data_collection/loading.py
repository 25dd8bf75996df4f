"""The stored triggers, as the engine takes them."""

import logging
from collections import defaultdict
from typing import Any

from django.db.models import F

from data_collection.models import EventType, Trigger
from data_collection.models.triggers import PART_LISTS
from data_collection.trigger_rule import TriggerRule
from infrastructure.errors import InputError
from telemetry.models import Zone

logger = logging.getLogger(__name__)


def load_triggers() -> tuple[TriggerRule, ...]:
    """The active ones, oldest first. One that no longer validates is left out, and shows why."""
    triggers = Trigger.objects.filter(is_active=True).select_related("event_type").order_by("id")
    parts = {setting: _parts_by_trigger(setting) for setting in PART_LISTS}
    zones = set(Zone.objects.values_list("name", flat=True))
    rules = []
    for trigger in triggers:
        trigger.assigned_parts = {setting: found[trigger.pk] for setting, found in parts.items()}
        try:
            rules.append(trigger.to_rule(zones))
            mistake = ""
        except InputError as error:
            mistake = error.message
            logger.warning("A trigger is not running: %s", mistake)
        if mistake != trigger.load_error:
            Trigger.objects.filter(pk=trigger.pk, version=trigger.version).update(load_error=mistake)
    return tuple(rules)


def load_event_types() -> frozenset[str]:
    return frozenset(EventType.objects.values_list("name", flat=True))


def _parts_by_trigger(setting: str) -> dict[int, list[Any]]:
    """In one query. prefetch_related would take a parameter and a queryset for each trigger."""
    found = defaultdict(list)
    model = getattr(Trigger, setting).field.related_model
    for part in model.objects.filter(triggers__is_active=True).annotate(trigger_id=F("triggers__id")):
        found[part.trigger_id].append(part)
    return found
