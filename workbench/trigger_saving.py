"""Saves triggers together with their variables, requested data and event type: the editor's and a file's.

A variable or requested data that also serves another trigger is never edited: a new one is made.
"""

from collections import Counter
from contextlib import suppress
from functools import cached_property
from typing import Any

from data_collection.models import ConditionVariable, EventType, RequestedData, Trigger
from data_collection.models.triggers import PART_LISTS, finish_saving, load_with_parts, stored_names
from data_collection.trigger_rule import Names
from infrastructure.errors import InputError
from infrastructure.models.validated import changing_rules
from telemetry.fields import parse_field_ref
from workbench.rules.rows import checked, delete_unused, in_batches, save_rows
from workbench.rules.section import has_values, set_values


class TriggerChanges:
    """Everything is checked as it is added, which writes nothing and needs no lock. `save` only writes."""

    def __init__(self, coming: Names | None = None) -> None:
        """`coming` are the zones, schedules and brokers that will be saved with them."""
        self._coming = coming or {}
        self._names = {kind: {*names, *self._coming.get(kind, ())} for kind, names in stored_names().items()}
        self._triggers: list[Trigger] = []
        self._event_types: dict[str, EventType] = {}
        self._parts: dict[int, Any] = {}  # new or edited, by id(), in the order in which they get their ids
        self._dropped: list[Any] = []
        links = Trigger.objects.filter(requested_dataset__isnull=False).values_list(
            "requested_dataset", flat=True
        )
        self._users = Counter(links)  # how many triggers have each requested data, by its id

    def variable(self, trigger: Trigger, name: str, field: str, /, **labels: str) -> ConditionVariable:
        """The trigger's own if it means the same. One with a description is shared, as where it was exported."""
        shared = self._described.setdefault(labels["description"], []) if labels.get("description") else []
        for row in (*trigger.parts("condition_variables"), *shared):
            with suppress(InputError):
                if has_values(row, **labels) and row.to_variable() == (name, parse_field_ref(field)):
                    return row
        shared.append(self._part(ConditionVariable(variable=f"{name} : {field.strip()}", **labels)))
        return shared[-1]

    def may_edit(self, trigger: Trigger, data: RequestedData) -> bool:
        return self._users[data.pk] == 1 and data in trigger.parts("requested_dataset")

    def requested_data(self, edited: RequestedData | None, **columns: Any) -> RequestedData:
        """Editing in place is better, since deliveries that are waiting find their headers by its id."""
        row = edited or RequestedData()
        row.coming_brokers, row.is_checked_with_trigger = self._coming.get("broker", ()), True
        return self._part(set_values(row, **columns))

    def add(self, trigger: Trigger, columns: dict[str, Any], event_type: str, **parts: list[Any]) -> None:
        """`parts` are the trigger's two lists. A trigger that is as stored will not be written."""
        changed = {}
        for setting, rows in parts.items():
            before = trigger.parts(setting)
            kept, had = {row.pk for row in rows}, {row.pk for row in before}
            if not trigger.pk or kept != had or any(id(row) in self._parts for row in rows):
                changed[setting] = rows
                self._dropped += [row for row in before if row.pk not in kept]
            if setting == "requested_dataset":
                self._users.update(kept - had)
                self._users.subtract(had - kept)
        has_type = event_type == (trigger.event_type.name if trigger.event_type else "")
        if trigger.pk and has_type and not changed and has_values(trigger, **columns):
            return
        set_values(trigger, **columns, **changed)
        if not has_type:
            if event_type and event_type not in self._event_types:
                self._event_types[event_type] = checked(EventType(name=event_type))
            trigger.event_type = self._event_types.get(event_type)
        trigger.clean_fields(exclude=["event_type"])
        trigger.check_rule(self._names)
        self._triggers.append(trigger)

    def save(self) -> None:
        if not self._triggers:
            return
        with changing_rules():
            ids = dict(EventType.objects.values_list("name", "pk"))
            for name, event_type in self._event_types.items():
                event_type.pk = ids.get(name)
            save_rows([*(one for one in self._event_types.values() if not one.pk), *self._parts.values()])
            save_rows(self._triggers)
            for some in in_batches(self._triggers):
                finish_saving(some)
            _delete_unused_parts(self._dropped)

    @cached_property
    def _described(self) -> dict[str, list[ConditionVariable]]:
        by_description: dict[str, list[ConditionVariable]] = {}
        for row in ConditionVariable.objects.exclude(description=""):
            by_description.setdefault(row.description, []).append(row)
        return by_description

    def _part(self, row: Any) -> Any:
        self._parts[id(row)] = checked(row)
        return row


def delete_triggers(keys: list[str]) -> None:
    for some in in_batches(keys):
        triggers = Trigger.objects.filter(key__in=some)
        parts = [part for one in load_with_parts(triggers) for name in PART_LISTS for part in one.parts(name)]
        triggers.delete()
        _delete_unused_parts(parts)


def _delete_unused_parts(parts: list[Any]) -> None:
    for model in (ConditionVariable, RequestedData):
        delete_unused(model, "pk", [part.pk for part in parts if isinstance(part, model)])
