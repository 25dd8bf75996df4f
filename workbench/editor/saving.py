"""Saves a checked draft as one version. A row that also serves another trigger is copied, never edited."""

from typing import Any

from django.db.models import Model

from data_collection.models import ConditionVariable, EventType, RequestedData, Trigger
from data_collection.requested_data import EVENT
from infrastructure.errors import InputError
from infrastructure.models.validated import changes_by, changing_rules
from telemetry.fields import FieldRef
from workbench.editor.checking import Check
from workbench.rules.section import delete_unused

_DATA_COLUMNS = ("name", "destination_url", "payload", "secret_headers")


def save_draft(check: Check, pk: int | None, user: Any) -> Trigger:
    """Raises InputError or ValidationError, and then saves nothing."""
    with changes_by(user), changing_rules():
        trigger = _unchanged_since_opened(pk, check) if pk else Trigger()
        variables, data = trigger.parts("condition_variables"), trigger.parts("requested_dataset")
        parts: dict[str, list[Any]] = {
            "condition_variables": [_variable(*pair, variables) for pair in check.variables.items()],
            "requested_dataset": _requested_dataset(check.requested_data, trigger, user),
        }
        for name, value in {**check.columns, **parts, "event_type": _event_type(check, user)}.items():
            setattr(trigger, name, value)
        trigger.save()
        delete_unused(row for row in variables if row not in parts["condition_variables"])
        delete_unused(row for row in data if row not in parts["requested_dataset"])
    return trigger


def _unchanged_since_opened(pk: int, check: Check) -> Trigger:
    trigger = Trigger.with_parts().filter(pk=pk).first()
    if trigger is None:
        raise InputError("This trigger was deleted while you were editing it.")
    latest = trigger.versions.first()
    if latest and check.draft.texts["version"] != str(trigger.version):
        check.draft.texts["version"] = str(trigger.version)
        raise InputError(
            f"{latest.changed_by or 'Someone'} saved version {trigger.version} while you were editing. "
            "Save again to replace it with yours, or open the trigger anew to see theirs."
        )
    return trigger


def _variable(name: str, source: FieldRef, stored: list[ConditionVariable]) -> ConditionVariable:
    for row in stored:
        try:
            if row.to_variable() == (name, source):
                return row
        except InputError:
            continue
    return ConditionVariable.objects.create(variable=f"{name} : {source}")


def _requested_dataset(drafts: list[RequestedData], trigger: Trigger, user: Any) -> list[RequestedData]:
    """A trigger takes them in the order of their ids, so one that must have the last word gets a new id."""
    rows: list[RequestedData] = []
    for data in drafts:
        if data.pk and any(row.pk > data.pk and _set_the_same_key(row, data) for row in rows):
            data.pk = None
        rows.append(_requested_data(data, trigger, user))
    return rows


def _set_the_same_key(one: RequestedData, other: RequestedData) -> bool:
    are_metadata = one.destination_url == other.destination_url == EVENT
    return are_metadata and not one.payload.keys().isdisjoint(other.payload)


def _requested_data(data: RequestedData, trigger: Trigger, user: Any) -> RequestedData:
    columns = {name: getattr(data, name) for name in _DATA_COLUMNS}
    stored = RequestedData._base_manager.filter(pk=data.pk)
    if repr(stored.values(*_DATA_COLUMNS).first()) == repr(columns):  # as text, since True equals 1
        return data
    if data.pk and list(data.triggers.all()) == [trigger]:
        _require(user, "change_requesteddata", "change requested data")
        # In place, since waiting deliveries find their headers by its id. Its own save would add a version.
        data.full_clean()
        Model.save(data)
        return data
    _require(user, "add_requesteddata", "add requested data")
    return RequestedData.objects.create(description=data.description, **columns)


def _event_type(check: Check, user: Any) -> EventType | None:
    texts = check.draft.texts
    name = texts["event_type"] or (texts["key"] if check.draft.creates_event else "")
    if not name:
        return None
    event_type, is_new = EventType.objects.get_or_create(name=name)
    if texts["level"] not in ("", event_type.level):
        if not is_new:
            _require(user, "change_eventtype", "change an event type's level")
        event_type.level = texts["level"]
        event_type.save()
    return event_type


def _require(user: Any, permission: str, words: str) -> None:
    if not user.has_perm(f"data_collection.{permission}"):
        raise InputError(f"You may not {words}. Ask for the editor role.")
