"""Finds every mistake in a draft at once, by the models' own rules, and writes nothing."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django.core.exceptions import ValidationError

from data_collection.admin.trigger_parts import read_header_lines
from data_collection.models import EventType, RequestedData, Trigger
from data_collection.models.triggers import SETTINGS, stored_names
from data_collection.pitfalls import refuse_pitfalls
from data_collection.requested_data import END
from data_collection.trigger_rule import (
    DURATIONS,
    EVERY,
    EXPRESSIONS,
    TriggerRule,
    build_trigger,
    check_variable_name,
)
from infrastructure.errors import InputError
from infrastructure.storable import check_storable
from infrastructure.times import parse_duration
from telemetry.expressions import parse_expression
from telemetry.fields import FieldRef, parse_field_ref
from workbench.editor.draft import Draft
from workbench.rules.trigger_entry import requested_data_name

STAND_IN_KEY = "draft"
WHOLE_FORM = "form"
_DATA_INPUTS = {name: name for name in ("name", "destination_url", "when", "method")} | {
    "secret_headers": "headers"
}


class Check:
    """`errors` is by input, as `condition` or `data-0-payload`. `rule` is set if the logic can run."""

    def __init__(self, draft: Draft, stored: Trigger | None) -> None:
        self.draft = draft
        self.errors: dict[str, str] = {}
        self.variables: dict[str, FieldRef] = {}
        self.requested_data: list[RequestedData] = []  # changed or new, but not saved
        self.columns: dict[str, Any] = {
            **{name: draft.texts[name] for name in ("key", "name", "description", *SETTINGS)},
            "match": re.findall(r"""[^\s,;"'\[\]]+""", draft.texts["match"]),  # bare, or as in a rules file
            "is_active": draft.is_active,
            "creates_event": draft.creates_event,
        }
        self._check_variables()
        self._check_settings()
        self.rule = None if self.errors else self._build()
        self._check_requested_data()
        self._check_columns(stored)

    def rule_for_signals(self) -> TriggerRule | None:
        """One that never fires, so that the variables can be drawn before there is a condition."""
        if self.columns["condition"] or not self.variables:
            return None
        with suppress(InputError):
            return build_trigger(STAND_IN_KEY, self.variables, condition="False")
        return None

    @contextmanager
    def _at(self, name: str, subject: str = "") -> Iterator[None]:
        try:
            yield
        except InputError as mistake:
            self.errors.setdefault(name, subject + mistake.message)

    def _check_variables(self) -> None:
        for place, row in enumerate(self.draft.variables):
            if not (row.name or row.source):
                continue
            with self._at(f"variable-{place}-source"):
                source = parse_field_ref(row.source)
                with self._at(f"variable-{place}-name"):
                    if check_variable_name(row.name) in self.variables:
                        raise InputError(f'Two variables are named "{row.name}". Rename one.')
                    self.variables[row.name] = source

    def _check_settings(self) -> None:
        texts, names = self.draft.texts, [row.name for row in self.draft.variables if row.name]
        for name in filter(texts.get, EXPRESSIONS):
            with self._at(name, "This "):
                if pitfall := parse_expression(texts[name], names).pitfall:
                    raise InputError(pitfall)
        for name in filter(texts.get, DURATIONS):
            with self._at(name):
                parse_duration(texts[name])
        with self._at("levels"):
            self.columns["levels"] = _levels(texts["levels"])
        count = texts["count"]
        self.columns["count"] = int(count) if count.isdecimal() and len(count) < 10 else None
        if count and self.columns["count"] is None:
            self.errors["count"] = "This is a whole number, such as 3."

    def _build(self) -> TriggerRule | None:
        settings = {name: self.columns[name] for name in (*SETTINGS, "creates_event")}
        try:
            rule = build_trigger(STAND_IN_KEY, self.variables, **settings)
            rule.check_names(stored_names())
            refuse_pitfalls(rule)
        except InputError as mistake:
            message = mistake.message.replace(f'trigger "{STAND_IN_KEY}"', "The trigger", 1)
            self.errors[str(mistake.path[0])] = message
            return None
        return rule

    def _check_requested_data(self) -> None:
        for place, row in enumerate(self.draft.requested_data):
            data = row.stored() or RequestedData()
            data.name = row.name or requested_data_name(self.columns["key"] or STAND_IN_KEY, place + 1)
            data.destination_url, data.when, data.method = row.destination_url, row.when, row.method
            known = len(self.errors)
            with self._at(f"data-{place}-payload"):
                data.payload = _payload(row.payload)
            with self._at(f"data-{place}-headers"):
                if (headers := read_header_lines(row.headers)) or row.header_action == "remove":
                    data.secret_headers = headers
            if any(other.name == data.name for other in self.requested_data):
                self.errors[f"data-{place}-name"] = f'Two are named "{data.name}". Rename one.'
            try:
                data.full_clean()
            except ValidationError as refusal:
                for name, messages in refusal.message_dict.items():
                    self.errors.setdefault(f"data-{place}-{_DATA_INPUTS.get(name, 'payload')}", messages[0])
            if data.when == END and self.rule and self.rule.fire == EVERY:
                self.errors[f"data-{place}-when"] = 'Only an event that fires "once per episode" has an end.'
            if len(self.errors) == known:
                self.requested_data.append(data)

    def _check_columns(self, stored: Trigger | None) -> None:
        key, texts = self.columns["key"], self.draft.texts
        with self._at("key"):
            if not key:
                raise InputError("Give it a key, such as low_battery.")
            check_storable(key)
            build_trigger(key, {"x": "/x.x"}, condition="x")
            if Trigger.objects.filter(key=key).exclude(pk=stored.pk if stored else 0).exists():
                raise InputError(f'Another trigger has the key "{key}".')
        event_type = EventType(name=texts["event_type"] or STAND_IN_KEY, level=texts["level"] or "info")
        for row, inputs in ((Trigger(**self.columns), {}), (event_type, {"name": "event_type"})):
            try:
                row.clean_fields()
            except ValidationError as refusal:
                for name, messages in refusal.message_dict.items():
                    self.errors.setdefault(inputs.get(name, name), messages[0])


def _levels(text: str) -> dict[str, str]:
    before, *parts = re.split(r"(?m)^ *(\w+) *:", text)  # a condition may run over several lines
    if before.strip() or len(set(parts[::2])) < len(parts[::2]):
        raise InputError("Write each level once, on a line of its own, as critical: t > 12")
    return {level: condition.strip() for level, condition in zip(parts[::2], parts[1::2], strict=True)}


def _payload(text: str) -> Any:
    try:
        return json.loads(text or "{}")
    except json.JSONDecodeError as fault:
        raise InputError(
            f'This is not JSON, at line {fault.lineno}, column {fault.colno}. Write it as {{"name": "/topic.field"}}.'
        ) from None
    except (ValueError, RecursionError):
        raise InputError("This has too long a number, or is nested too deeply.") from None
