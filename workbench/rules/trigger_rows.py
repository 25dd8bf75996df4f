"""Triggers in a file to and from their rows.

A variable or requested data that also serves another trigger is never edited: a new one is made.
"""

from typing import Any

from data_collection.models import ConditionVariable, EventType, RequestedData, Trigger
from telemetry.fields import parse_field_ref
from workbench.rules.section import (
    HIDDEN,
    delete_unused,
    has_values,
    hide_secret,
    save_changes,
    without_defaults,
)
from workbench.rules.trigger_entry import (
    SETTINGS,
    RequestedDataEntry,
    TriggerEntry,
    VariableEntry,
    requested_data_name,
)


def stored_triggers() -> dict[str, Any]:
    return {trigger.key: _as_entry(trigger) for trigger in Trigger.with_parts()}


def save_trigger(item: TriggerEntry) -> None:
    trigger = Trigger.with_parts().filter(key=item.rule.key).first() or Trigger(key=item.rule.key)
    variables, requested_data = trigger.parts("condition_variables"), trigger.parts("requested_dataset")
    parts: dict[str, list[Any]] = {
        "condition_variables": _variable_rows(item.variables, variables),
        "requested_dataset": _requested_data_rows(item.requested_data, requested_data),
    }
    event_type = EventType.objects.get_or_create(name=item.event_type)[0] if item.event_type else None
    changed_parts = {name: rows for name, rows in parts.items() if set(rows) != set(trigger.parts(name))}
    save_changes(trigger, **item.columns, event_type=event_type, **changed_parts)
    kept = {row for rows in parts.values() for row in rows}
    delete_unused(row for row in (*variables, *requested_data) if row not in kept)


def delete_triggers(keys: list[str]) -> None:
    for key in keys:
        trigger = Trigger.objects.get(key=key)
        parts = [*trigger.parts("condition_variables"), *trigger.parts("requested_dataset")]
        trigger.delete()
        delete_unused(parts)


def _as_entry(trigger: Trigger) -> dict[str, Any]:
    apart = {
        "variables": _stored_variables(trigger.parts("condition_variables")),
        "event_type": trigger.event_type.name if trigger.event_type else "",
        "requested_data": _stored_requested_data(trigger.key, trigger.parts("requested_dataset")),
    }
    return without_defaults(
        {name: apart[name] if name in apart else getattr(trigger, name) for name in SETTINGS},
        name=trigger.key,
        is_active=True,
        creates_event=True,
        event_type=trigger.key if trigger.creates_event else "",
    )


def _variable_rows(
    variables: list[VariableEntry], stored: list[ConditionVariable]
) -> list[ConditionVariable]:
    rows = []
    for variable in variables:
        labels = {"name": variable.label, "description": variable.description}
        meaning = variable.name, parse_field_ref(variable.field)
        # One with a description of its own is shared, as it was where it was exported.
        candidates = [*stored, *(ConditionVariable.objects.filter(**labels) if variable.description else ())]
        found = [row for row in candidates if has_values(row, **labels) and row.to_variable() == meaning]
        text = f"{variable.name} : {variable.field.strip()}"
        rows.append(found[0] if found else ConditionVariable.objects.create(variable=text, **labels))
    return rows


def _stored_variables(rows: list[ConditionVariable]) -> dict[str, Any]:
    variables = {}
    for row in rows:
        name, field = row.to_variable()
        labels = without_defaults({"name": row.name, "description": row.description}, name=name)
        variables[name] = {"field": str(field), **labels} if labels else str(field)
    return dict(sorted(variables.items()))


def _requested_data_rows(
    entries: list[RequestedDataEntry], stored: list[RequestedData]
) -> list[RequestedData]:
    rows: list[RequestedData] = []
    for entry in entries:
        rule = entry.rule
        own = next((row for row in stored if row.name == rule.name), None)
        columns = {
            "name": rule.name,
            "description": entry.description,
            "destination_url": rule.destination_url,
            "payload": rule.payload,
            "secret_headers": _headers(entry, own),
        }
        with entry.node.locating():
            rows.append(_requested_data_row(columns, own, after=rows[-1].pk if rows else 0))
    return rows


def _requested_data_row(columns: dict[str, Any], own: RequestedData | None, after: int) -> RequestedData:
    """Its id is above `after`, since a trigger takes its requested data in the order of their ids."""
    if own and own.pk > after and (has_values(own, **columns) or own.triggers.count() == 1):
        save_changes(own, **columns)  # in place: deliveries that are waiting find their headers by its id
        return own
    namesakes = RequestedData.objects.filter(name=columns["name"], pk__gt=after)
    return next(
        (row for row in namesakes if has_values(row, **columns)), None
    ) or RequestedData.objects.create(**columns)


def _stored_requested_data(trigger: str, rows: list[RequestedData]) -> list[dict[str, Any]]:
    return [
        without_defaults(
            {
                "name": row.name,
                "description": row.description,
                "destination_url": row.destination_url,
                "payload": row.payload,
                "secret_headers": {name: hide_secret(value) for name, value in row.secret_headers.items()},
            },
            name=requested_data_name(trigger, number),
        )
        for number, row in enumerate(sorted(rows, key=lambda row: row.pk), 1)
    ]


def _headers(entry: RequestedDataEntry, stored: RequestedData | None) -> dict[str, str]:
    given = entry.node.mapping().get("secret_headers")
    # A secret does not follow its entry to another address.
    same_place = stored and stored.destination_url == entry.rule.destination_url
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
