"""The database's triggers, as a rules file writes them."""

from typing import Any

from data_collection.models import ConditionVariable, RequestedData, Trigger
from data_collection.models.requested_data import shown_destination
from workbench.rules.section import Secret, hide_secret, without_defaults
from workbench.rules.trigger_entry import SETTINGS, requested_data_name


def stored_triggers() -> dict[str, Any]:
    return {trigger.key: _as_entry(trigger) for trigger in Trigger.with_parts()}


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


def _stored_variables(rows: list[ConditionVariable]) -> dict[str, Any]:
    variables = {}
    for row in rows:
        name, field = row.to_variable()
        labels = without_defaults({"name": row.name, "description": row.description}, name=name)
        variables[name] = {"field": str(field), **labels} if labels else str(field)
    return dict(sorted(variables.items()))


def _stored_requested_data(trigger: str, rows: list[RequestedData]) -> list[dict[str, Any]]:
    entries = []
    for number, row in enumerate(sorted(rows, key=lambda row: row.pk), 1):
        shown = shown_destination(row.destination_url)
        is_whole = shown == row.destination_url
        entry = {
            "name": row.name,
            "description": row.description,
            "destination_url": shown if is_whole else Secret(row.destination_url, shown),
            "payload": row.payload,
            "secret_headers": {name: hide_secret(value) for name, value in row.secret_headers.items()},
        }
        # A hidden URL is found again by the name, which must not shift when an entry above it is removed.
        entries.append(without_defaults(entry, name=requested_data_name(trigger, number) if is_whole else ""))
    return entries
