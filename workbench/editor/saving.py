"""Saves a checked draft as one version."""

from math import inf
from typing import Any

from data_collection.models import EventType, RequestedData, Trigger
from data_collection.requested_data import EVENT
from infrastructure.errors import InputError
from infrastructure.models.validated import changes_by, changing_rules
from workbench.editor.checking import Check
from workbench.trigger_saving import TriggerChanges

_DATA_COLUMNS = ("name", "description", "destination_url", "payload", "secret_headers", "when", "method")


def save_draft(check: Check, pk: int | None, user: Any) -> Trigger:
    """Raises InputError or ValidationError, and then saves nothing."""
    with changes_by(user), changing_rules():
        trigger = Trigger.with_parts().get(pk=pk) if pk else Trigger()
        changes = TriggerChanges()
        variables = [changes.variable(trigger, name, str(field)) for name, field in check.variables.items()]
        changes.add(
            trigger,
            check.columns,
            _event_type(check, user),
            condition_variables=variables,
            requested_dataset=_requested_dataset(check.requested_data, trigger, changes, user),
        )
        trigger.validate_unique()
        changes.save()
    return trigger


def _requested_dataset(
    drafts: list[RequestedData], trigger: Trigger, changes: TriggerChanges, user: Any
) -> list[RequestedData]:
    rows: list[RequestedData] = []
    for data in drafts:
        # A trigger takes them in the order of their ids, so one that must have the last word gets a new id.
        if data in rows or any(
            (row.pk or inf) > (data.pk or inf) and _set_the_same_key(row, data) for row in rows
        ):
            data.pk = None
        columns = {name: getattr(data, name) for name in _DATA_COLUMNS}
        stored = RequestedData.objects.filter(pk=data.pk).values(*_DATA_COLUMNS).first()
        if repr(stored) == repr(columns):  # as text, since True equals 1
            rows.append(data)
        elif changes.may_edit(trigger, data):
            _require(user, "change_requesteddata", "change requested data")
            rows.append(changes.requested_data(data))
        else:
            _require(user, "add_requesteddata", "add requested data")
            rows.append(changes.requested_data(None, **columns))
    return rows


def _set_the_same_key(one: RequestedData, other: RequestedData) -> bool:
    are_metadata = one.destination_url == other.destination_url == EVENT
    return are_metadata and not one.payload.keys().isdisjoint(other.payload)


def _event_type(check: Check, user: Any) -> str:
    """Its name, once it has the level that the form gives it."""
    texts = check.draft.texts
    name = texts["event_type"] or (texts["key"] if check.draft.creates_event else "")
    if not name:
        return ""
    event_type, is_new = EventType.objects.get_or_create(name=name)
    if texts["level"] not in ("", event_type.level):
        if not is_new:
            _require(user, "change_eventtype", "change an event type's level")
        event_type.level = texts["level"]
        event_type.save()
    return name


def _require(user: Any, permission: str, words: str) -> None:
    if not user.has_perm(f"data_collection.{permission}"):
        raise InputError(f"You may not {words}. Ask for the editor role.")
