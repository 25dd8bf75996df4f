"""Between the database's triggers and a rules file's."""

import json
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from data_collection.models import ConditionVariable, RequestedData, Trigger
from data_collection.models.requested_data import shown_destination
from data_collection.models.triggers import load_with_parts
from data_collection.trigger_rule import Names
from workbench.rules.section import HIDDEN, Entry, Secret, has_values, hide_secret, without_defaults
from workbench.rules.trigger_entry import SETTINGS, RequestedDataEntry, TriggerEntry, requested_data_name
from workbench.trigger_saving import TriggerChanges


def stored_triggers() -> dict[str, Any]:
    return {trigger.key: _as_entry(trigger) for trigger in load_with_parts(Trigger.objects.all())}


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
            **row.unusual_settings(),
            "destination_url": shown if is_whole else Secret(row.destination_url, shown),
            "payload": row.payload,
            "secret_headers": {name: hide_secret(value) for name, value in row.secret_headers.items()},
        }
        # A hidden URL is found again by the name, which must not shift when an entry above it is removed.
        entries.append(without_defaults(entry, name=requested_data_name(trigger, number) if is_whole else ""))
    return entries


def prepare_triggers(entries: list[Entry[TriggerEntry]], coming: Names) -> Callable[[], None]:
    changes = TriggerChanges(coming)
    stored = {trigger.key: trigger for trigger in load_with_parts(Trigger.objects.all())} if entries else {}
    finder = _RequestedDataFinder(changes)
    for entry in entries:
        trigger, item = stored.get(entry.name) or Trigger(key=entry.name), entry.item
        with entry.node.locating(f'trigger "{entry.name}"'):
            changes.add(
                trigger,
                item.columns,
                item.event_type,
                condition_variables=[
                    changes.variable(
                        trigger, one.name, one.field, name=one.label, description=one.description
                    )
                    for one in item.variables
                ],
                requested_dataset=finder.rows(trigger, item.requested_data),
            )
    return changes.save


class _RequestedDataFinder:
    """Gives a file's requested data their rows. Their ids rise, since that is the order a trigger takes them in."""

    def __init__(self, changes: TriggerChanges) -> None:
        self._changes = changes
        self._stored = RequestedData.objects.in_bulk()
        self._last_id = max(self._stored, default=0)
        self._alike = defaultdict(list)  # each with its id; for a new row, one that sorts as its id will
        for pk, row in sorted(self._stored.items()):
            self._alike[_likeness(vars(row))].append((pk, row))

    def rows(self, trigger: Trigger, entries: list[RequestedDataEntry]) -> list[RequestedData]:
        stored = [self._stored[row.pk] for row in trigger.parts("requested_dataset")]
        owns = [_own_row(entry, entries, stored) for entry in entries]
        rows, last = [], 0
        for entry, own in zip(entries, owns, strict=True):
            with entry.node.locating():
                last, row = self._row(trigger, entry, own, last)
            rows.append(row)
        return rows

    def _row(
        self, trigger: Trigger, entry: RequestedDataEntry, own: RequestedData | None, after: int
    ) -> tuple[int, RequestedData]:
        columns = _columns(entry, own)
        if own and own.pk > after:
            if has_values(own, **columns):
                return own.pk, own
            if self._changes.may_edit(trigger, own):
                return own.pk, self._changes.requested_data(own, **columns)
        namesakes = self._alike[_likeness(columns)]
        for pk, row in namesakes:
            if pk > after and has_values(row, **columns):
                return pk, row
        self._last_id += 1
        namesakes.append((self._last_id, self._changes.requested_data(None, **columns)))
        return namesakes[-1]


def _likeness(columns: dict[str, Any]) -> str:
    return json.dumps([columns[name] for name in ("name", "destination_url", "payload")], sort_keys=True)


def _own_row(
    entry: RequestedDataEntry, entries: list[RequestedDataEntry], stored: list[RequestedData]
) -> RequestedData | None:
    """None too if its name, given by its place in the list, was another's: what waits must not follow the name."""
    own = next((row for row in stored if row.name == entry.rule.name), None)
    if own is None:
        return None
    old, new = own.destination_url, entry.rule.destination_url
    has_shifted = new not in (old, shown_destination(old)) and (
        any(row.destination_url == new for row in stored)
        or any(other.rule.destination_url == old for other in entries)
    )
    return None if has_shifted else own


def _columns(entry: RequestedDataEntry, own: RequestedData | None) -> dict[str, Any]:
    url = entry.rule.destination_url
    if own and url == shown_destination(own.destination_url):
        url = own.destination_url
    return {
        "name": entry.rule.name,
        "description": entry.description,
        "destination_url": url,
        "payload": entry.rule.payload,
        "when": entry.rule.when,
        "method": entry.rule.method,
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
