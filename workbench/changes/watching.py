"""Records a change in the transaction that makes it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from django.apps import apps
from django.db import connection
from django.db.models import Model, signals
from django.utils import timezone
from django.utils.text import Truncator

from data_collection.models import Trigger, TriggerVersion
from data_collection.models.triggers import versions_kept
from infrastructure.bulk import insert_rows
from infrastructure.models.validated import current_author
from telemetry.device_import import ImportedDevices
from telemetry.models import Device
from workbench.changes.models import RuleChange
from workbench.changes.past import KEPT, keep_past

MAX_VALUE_LENGTH = 500
# By model, the settings whose values are shown. Any other is only named, since it may hold a secret.
WATCHED = {
    "boards.board": {"name", "period", "devices", "where", "charts", "events", "map"},
    "data_collection.conditionvariable": {"name", "variable"},
    "data_collection.eventtype": {"name", "level"},
    "data_collection.requesteddata": {"name", "payload"},
    "generators.generator": {"key", "deliver", "autostart"},
    "mqtt.broker": {"connections", "name", "is_active", "protocol"},
    "mqtt.subscription": {"filter", "topic"},
    "notifications.notification": {
        *("name", "service", "is_active", "on_fire", "on_end", "level", "group_for"),
        *("where", "group_by", "after", "repeat", "unless_same"),
    },
    "notifications.mute": {"device", "where", "start", "until"},
    "streams.stream": {"statement", "is_active"},
    "telemetry.device": {"name", "attributes", "expected_on", "retired"},
    "telemetry.schedule": {"name", "timezone", "times"},
    "telemetry.topic": {
        "name",
        "device_field",
        "fields",
        "time_field",
        "time_unit",
        "timezone",
        "each",
        "max_delay",
        "retention",
    },
    "telemetry.zone": {"name"},
    "verify.requirement": {"name", "at_least", "at_most"},
}
_TRIGGER_PARTS_UNSHOWN = {"requested_data"}
Action = RuleChange.Action
Row = tuple[str, str, str, int, str, str]
_waiting: ContextVar[list[Row] | None] = ContextVar("waiting_changes", default=None)


def watch_rules() -> None:
    for model in map(apps.get_model, WATCHED):
        signals.pre_save.connect(_before_save, model)
        signals.post_save.connect(_after_save, model)
        signals.pre_delete.connect(_before_delete, model)
        for members in model._meta.many_to_many:
            signals.m2m_changed.connect(_members_changed, members.remote_field.through)
    versions_kept.connect(_versions_kept)
    signals.pre_delete.connect(_before_delete, Trigger)


@contextmanager
def recording_together() -> Iterator[None]:
    """Writes the record of many changes at once, at its end. For use inside their transaction."""
    outside = _waiting.set(changes := list[Row]())
    try:
        yield
    finally:
        _waiting.reset(outside)
    _record(changes)


@contextmanager
def recording_saves(model: type[Model], rows: Sequence[Any]) -> Iterator[None]:
    """For rows that are written in bulk, and so send no signal."""
    is_watched = model._meta.label_lower in WATCHED
    before = _stored_settings(model, [row.pk for row in rows if row.pk and is_watched])
    yield
    if is_watched:
        _record_saves(model, rows, before)


def _before_save(sender: type[Model], instance: Any, **_: Any) -> None:
    instance._settings_before = _stored_settings(sender, [instance.pk] if instance.pk else [])


def _after_save(sender: type[Model], instance: Any, raw: bool, **_: Any) -> None:
    if not raw:  # loaded from a dump, which brings its own record
        _record_saves(sender, [instance], instance._settings_before)


def _record_saves(model: type[Model], rows: Sequence[Any], before: dict[int, dict[str, Any]]) -> None:
    after, changes = _stored_settings(model, list(before)), []
    for row in rows:
        if row.pk not in before:
            changes.append(_change(row, Action.ADDED))
        elif details := _differences(before[row.pk], after[row.pk], WATCHED[model._meta.label_lower]):
            changes.append(_change(row, Action.CHANGED, details))
    _record(changes)
    if model in KEPT:
        changed = [row for row in rows if row.pk not in before or before[row.pk] != after[row.pk]]
        earlier = {was["name"]: was for row in changed if (was := before.get(row.pk))}
        keep_past(model, dict.fromkeys(row.name for row in changed) | earlier)


def _before_delete(instance: Model, **_: Any) -> None:
    """Afterwards, the rows that its name is made of may be gone."""
    record_deletions([instance])


def record_deletions(rules: Iterable[Any]) -> None:
    rules = list(rules)
    _record([_change(rule, Action.DELETED) for rule in rules])
    for model in KEPT:
        stored = _stored_settings(model, [rule.pk for rule in rules if type(rule) is model])
        keep_past(model, {was["name"]: was for was in stored.values()})


def _members_changed(
    instance: Model, action: str, model: type[Model], reverse: bool, pk_set: Any, **_: Any
) -> None:
    if action.startswith("post_") and not reverse and pk_set != set():
        _record([_change(instance, Action.CHANGED, f"{model._meta.verbose_name_plural} changed")])


def _versions_kept(versions: list[TriggerVersion], earlier: dict[int, dict[str, Any]], **_: Any) -> None:
    """A version covers the trigger's parts too, which its own row does not."""
    changes = []
    for kept in versions:
        assert kept.trigger
        if before := earlier.get(kept.trigger.pk):
            shown = (before | kept.definition).keys() - _TRIGGER_PARTS_UNSHOWN
            details = f"{_differences(before, kept.definition, shown)}\nnow version {kept.version}"
            changes.append(_change(kept.trigger, Action.CHANGED, details.strip()))
        else:
            changes.append(_change(kept.trigger, Action.ADDED))
    _record(changes)


def record_import(file_name: str, imported: ImportedDevices, **_: Any) -> None:
    keep_past(Device, imported.before)
    RuleChange.objects.create(
        author=current_author.get(),
        action=Action.CHANGED,
        model=Device._meta.label_lower,
        name=f"those in {file_name}",
        details=f"{imported.added:,} added, {imported.changed:,} changed",
    )


def _stored_settings(model: type[Model], keys: list[int]) -> dict[int, dict[str, Any]]:
    """From the database, since a save may leave some of the instance's fields unwritten."""
    status = getattr(model, "status_fields", ())
    fields = (field for field in model._meta.concrete_fields if field.name not in status)
    rows = model._base_manager.filter(pk__in=keys).values("pk", *(one.name for one in fields if one.editable))
    return {row.pop("pk"): row for row in rows}


def _differences(before: dict[str, Any], after: dict[str, Any], shown: set[str]) -> str:
    changed = (name for name in after | before if before.get(name) != after.get(name))
    return "\n".join(
        f"{name}: {_spelled(before.get(name))} → {_spelled(after.get(name))}"
        if name in shown
        else f"{name} changed"
        for name in changed
    )


def _spelled(value: object) -> str:
    if value in (None, ""):
        return "unset"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return Truncator(text[: MAX_VALUE_LENGTH + 1]).chars(MAX_VALUE_LENGTH)


def _change(rule: Model, action: str, details: str = "") -> Row:
    name = rule.key if isinstance(rule, Trigger) else str(rule)
    return current_author.get(), str(action), rule._meta.label_lower, rule.pk, name, details


def _record(changes: list[Row]) -> None:
    if (waiting := _waiting.get()) is not None:
        waiting += changes
        return
    now = connection.ops.adapt_datetimefield_value(timezone.now())
    columns = ("at", "author", "action", "model", "rule_id", "name", "details")
    insert_rows(RuleChange, columns, [(now, *change) for change in changes])
