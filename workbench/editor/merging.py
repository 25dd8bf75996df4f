"""A draft as settings, to merge it with what was saved since the editor was opened."""

from dataclasses import asdict, replace
from typing import Any

from django.utils.text import capfirst

from data_collection.models import Trigger
from infrastructure.admin.saving import UNTOUCHED, Merge, Stamp, clash_text
from workbench.editor.draft import DataRow, Draft, VariableRow

_SWITCHES = {"is_active": "Active", "creates_event": "Records an event"}


class TriggerSettings:
    """Each input is a setting. A variable is known by its name, and requested data by its id."""

    def __init__(self, trigger: Trigger, shown: Draft) -> None:
        self._shown = shown
        self._names = {row.id: row.name for row in shown.requested_data}
        self.stored = _settings(shown) | {"level": trigger.event_type and trigger.event_type.level}
        for data in trigger.parts("requested_dataset"):
            self.stored[f"data/{data.pk}/headers"] = ["stored", data.secret_headers]

    def merge(self, stamp: Stamp, draft: Draft) -> Merge:
        """Writes what only the other changed into the draft."""
        self._names = {row.id: row.name for row in draft.requested_data} | self._names
        merge = stamp.merge(_settings(draft), self.stored)
        taken = {name: merge.values[name] for name in merge.taken}
        draft.texts |= {name: taken[name] for name in draft.texts if name in taken and name != "level"}
        if "level" in taken and draft.texts["event_type"] == self._shown.texts["event_type"]:
            draft.texts["level"] = ""
        for name in _SWITCHES.keys() & taken:
            setattr(draft, name, taken[name])
        draft.variables = _variables(draft.variables, taken)
        draft.requested_data = self._requested_data(draft.requested_data, merge)
        return merge

    def label(self, name: str) -> str:
        match name.split("/"):
            case ["variable", *variable]:
                return f"Variable {'/'.join(variable)}"
            case ["data", pk, column]:
                are_headers = column == "headers" and name in self.stored
                return f'{"Secret headers of" if are_headers else "Requested data"} "{self._names.get(pk)}"'
        return _SWITCHES.get(name) or capfirst(name.replace("_", " "))

    def clashes(self, merge: Merge) -> str:
        def theirs(name: str) -> str | None:
            value = self.stored.get(name) or ""
            return None if isinstance(value, list) else str(value)

        return " ".join(dict.fromkeys(clash_text(self.label(name), theirs(name)) for name in merge.clashes))

    def _requested_data(self, typed: list[DataRow], merge: Merge) -> list[DataRow]:
        def changes(row: DataRow, names: list[str]) -> dict[str, Any]:
            return {
                one: merge.values[name] for one in asdict(row) if (name := f"data/{row.id}/{one}") in names
            }

        rows, stored = [], {row.id for row in self._shown.requested_data}
        for row in typed:
            taken = changes(row, merge.taken)
            if row.id in stored:
                rows.append(replace(row, **{name: taken[name] for name in taken if name != "headers"}))
            elif "id" not in taken or changes(row, merge.clashes):  # or else only the other touched it
                rows.append(row)
        return rows + [row for row in self._shown.requested_data if f"data/{row.id}/id" in merge.taken]


def _settings(draft: Draft) -> dict[str, Any]:
    found: dict[str, Any] = draft.texts | {name: getattr(draft, name) for name in _SWITCHES}
    found["level"] = draft.texts["level"] or UNTOUCHED
    found |= {f"variable/{row.name}": row.source for row in draft.variables}
    for row in draft.requested_data:
        if row.id:
            headers = ["given"] if row.headers or row.header_action else UNTOUCHED
            columns = asdict(row) | {"headers": headers, "header_action": ""}
            found |= {f"data/{row.id}/{name}": value for name, value in columns.items()}
    return found


def _variables(typed: list[VariableRow], taken: dict[str, Any]) -> list[VariableRow]:
    theirs = {name.removeprefix("variable/"): taken[name] for name in taken if name.startswith("variable/")}
    rows = [VariableRow(row.name, theirs.pop(row.name, row.source)) for row in typed]
    rows += [VariableRow(name, source) for name, source in theirs.items()]
    return [row for row in rows if row.source is not None]
