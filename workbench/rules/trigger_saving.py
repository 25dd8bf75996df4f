"""Saves a file's triggers, many in each query, since the message cacher waits meanwhile.

A variable or requested data that also serves another trigger is never edited: a new one is made.
"""

from typing import Any

from data_collection.models import ConditionVariable, EventType, RequestedData, Trigger
from data_collection.models.requested_data import shown_destination
from data_collection.models.triggers import PART_LISTS, keep_versions, write_assigned_parts
from infrastructure.models.validated import changing_rules
from telemetry.fields import parse_field_ref
from telemetry.models import Zone
from workbench.changes.watching import record_added
from workbench.rules.section import HIDDEN, Entry, has_values, save_changes
from workbench.rules.trigger_entry import RequestedDataEntry, TriggerEntry, VariableEntry

BATCH = 500


def save_triggers(entries: list[Entry[TriggerEntry]]) -> None:
    stored = {trigger.key: trigger for trigger in Trigger.with_parts()} if entries else {}
    batch = _Batch()
    for entry in entries:
        trigger = stored.get(entry.name) or Trigger(key=entry.name)
        # Whether requested data may be edited in place depends on who else uses it by then.
        goes_alone = _changes_requested_data(entry.item, trigger)
        if goes_alone:
            batch.write()
        with entry.node.locating(f'trigger "{entry.name}"'):
            batch.add(entry.item, trigger)
        if goes_alone or len(batch.triggers) == BATCH:
            batch.write()
    batch.write()


def delete_triggers(keys: list[str]) -> None:
    for start in range(0, len(keys), BATCH):
        triggers = Trigger.with_parts().filter(key__in=keys[start : start + BATCH])
        parts = [part for trigger in triggers for setting in PART_LISTS for part in trigger.parts(setting)]
        triggers.delete()
        _delete_unused_parts(parts)


class _Batch:
    """Checks each trigger as `Trigger.save` does, and writes them together."""

    def __init__(self) -> None:
        self.triggers: list[Trigger] = []
        self._new: dict[Any, list[Any]] = {EventType: [], ConditionVariable: []}
        self._dropped: list[Any] = []
        self._event_types = EventType.objects.in_bulk(field_name="name")
        self._zones = set(Zone.objects.values_list("name", flat=True))

    def add(self, item: TriggerEntry, trigger: Trigger) -> None:
        before = {setting: trigger.parts(setting) for setting in PART_LISTS}
        parts: dict[str, list[Any]] = {
            "condition_variables": [
                self._variable(variable, before["condition_variables"]) for variable in item.variables
            ],
            "requested_dataset": _requested_data_rows(item.requested_data, before["requested_dataset"]),
        }
        values = item.columns | {"event_type": self._event_type(item.event_type)}
        changed_parts = {
            setting: rows
            for setting, rows in parts.items()
            if not trigger.pk or {row.pk for row in rows} != {row.pk for row in before[setting]}
        }
        if trigger.pk and not changed_parts and has_values(trigger, **values):
            return
        for name, value in (values | changed_parts).items():
            setattr(trigger, name, value)
        trigger.clean_fields(exclude=["event_type"])
        trigger.to_rule(self._zones)
        self.triggers.append(trigger)
        self._dropped += [row for setting in parts for row in before[setting] if row not in parts[setting]]

    def write(self) -> None:
        if not self.triggers:
            return
        with changing_rules():
            for model, rows in self._new.items():
                record_added(model._base_manager.bulk_create(rows))
                rows.clear()
            Trigger._base_manager.bulk_create(
                self.triggers,
                update_conflicts=True,
                unique_fields=["id"],
                update_fields=Trigger.setting_fields(),
            )
            write_assigned_parts(self.triggers)
            keep_versions(self.triggers)
            _delete_unused_parts(self._dropped)
        self.triggers, self._dropped = [], []

    def _event_type(self, name: str) -> EventType | None:
        if name and name not in self._event_types:
            self._event_types[name] = self._added(EventType(name=name))
        return self._event_types.get(name)

    def _variable(self, variable: VariableEntry, own: list[ConditionVariable]) -> ConditionVariable:
        labels = {"name": variable.label, "description": variable.description}
        meaning = variable.name, parse_field_ref(variable.field)
        # One with a description of its own is shared, as it was where it was exported.
        shared = ConditionVariable.objects.filter(**labels) if variable.description else ()
        for row in (*own, *shared):
            if has_values(row, **labels) and row.to_variable() == meaning:
                return row
        row = ConditionVariable(variable=f"{variable.name} : {variable.field.strip()}", **labels)
        if not variable.description:
            return self._added(row)
        row.save()  # now, for the next trigger to find
        return row

    def _added(self, row: Any) -> Any:
        row.full_clean(validate_unique=False, validate_constraints=False)
        self._new[type(row)].append(row)
        return row


def _delete_unused_parts(parts: list[Any]) -> None:
    for model in (ConditionVariable, RequestedData):
        keys = [part.pk for part in parts if isinstance(part, model)]
        model._base_manager.filter(pk__in=keys, triggers=None).delete()  # no trigger is left to check


def _changes_requested_data(item: TriggerEntry, trigger: Trigger) -> bool:
    rows = sorted(trigger.parts("requested_dataset"), key=lambda row: row.pk)
    return bool(rows) and (
        len(rows) != len(item.requested_data)
        or not all(
            row.name == entry.rule.name and has_values(row, **_columns(entry, row))
            for row, entry in zip(rows, item.requested_data, strict=True)
        )
    )


def _requested_data_rows(
    entries: list[RequestedDataEntry], stored: list[RequestedData]
) -> list[RequestedData]:
    rows: list[RequestedData] = []
    for entry in entries:
        own = next((row for row in stored if row.name == entry.rule.name), None)
        if own and _has_shifted(own, entry, entries, stored):
            own = None
        with entry.node.locating():
            rows.append(_requested_data_row(_columns(entry, own), own, after=rows[-1].pk if rows else 0))
    return rows


def _has_shifted(
    own: RequestedData,
    entry: RequestedDataEntry,
    entries: list[RequestedDataEntry],
    stored: list[RequestedData],
) -> bool:
    """Its name, given by its place in the list, is now another's. What waits for it must not follow the name."""
    old, new = own.destination_url, entry.rule.destination_url
    return new not in (old, shown_destination(old)) and (
        any(row.destination_url == new for row in stored)
        or any(other.rule.destination_url == old for other in entries)
    )


def _requested_data_row(columns: dict[str, Any], own: RequestedData | None, after: int) -> RequestedData:
    """Its id is above `after`, since a trigger takes its requested data in the order of their ids."""
    if own and own.pk > after and (has_values(own, **columns) or own.triggers.count() == 1):
        save_changes(own, **columns)  # in place: deliveries that are waiting find their headers by its id
        return own
    namesakes = RequestedData.objects.filter(name=columns["name"], pk__gt=after)
    return next(
        (row for row in namesakes if has_values(row, **columns)), None
    ) or RequestedData.objects.create(**columns)


def _columns(entry: RequestedDataEntry, own: RequestedData | None) -> dict[str, Any]:
    url = entry.rule.destination_url
    if own and url == shown_destination(own.destination_url):
        url = own.destination_url
    return {
        "name": entry.rule.name,
        "description": entry.description,
        "destination_url": url,
        "payload": entry.rule.payload,
        "secret_headers": _headers(entry, url, own),
    }


def _headers(entry: RequestedDataEntry, url: str, stored: RequestedData | None) -> dict[str, str]:
    given = entry.node.mapping().get("secret_headers")
    # A secret does not follow its entry to another address.
    same_place = stored and stored.destination_url == url
    kept = stored.secret_headers if stored and same_place else {}
    headers = {}
    for name, node in given.mapping().items() if given else ():
        if node.text() == HIDDEN and name not in kept:
            raise node.error(
                f"The header {name} is {HIDDEN}, but no secret is stored for it at this destination. "
                "Write the secret, or ${TIDEGATE_SECRET_NAME} to take it from the environment."
            )
        headers[name] = kept[name] if node.text() == HIDDEN else node.text()
    return headers
