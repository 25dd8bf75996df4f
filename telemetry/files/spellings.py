"""Gives a file's columns the spelling that the rules use."""

from collections.abc import Collection, Iterable
from typing import Any

from telemetry.fields import ABSENT, Pick, path_steps, read_column
from telemetry.files.names import find_column
from telemetry.messages import Payload
from telemetry.reading.names import folded


def find_field(field: str, payloads: list[Payload], columns: Collection[str]) -> str | None:
    """How these payloads, whose keys are `columns`, spell the field; None if none has it."""
    if column := find_column(field, columns):
        return column
    steps = path_steps(field)
    if len(steps) == 1 or not find_column(str(steps[0]), columns):
        return None
    return next(filter(None, (_spelled_path(steps, payload) for payload in payloads)), None)


def _spelled_path(steps: Iterable[str | int | Pick], value: Any) -> str | None:
    path = ""
    for step in steps:
        if isinstance(step, Pick):
            if type(value) is not list or (place := step.place_in(value)) is None:
                return None
            value, path = value[place], f"{path}[{step.key}={step.value}]"
        elif isinstance(step, int):
            if type(value) is not list or not -len(value) <= step < len(value):
                return None
            value, path = value[step], f"{path}[{step}]"
        elif type(value) is dict and (key := find_column(step, value)):
            value, path = value[key], f"{path}.{key}" if path else key
        else:
            return None
    return path


def columns_of(payloads: Iterable[Payload]) -> set[str]:
    return set().union(*payloads)


class Spellings:
    def __init__(self, wanted: Iterable[str], own: dict[str, str]) -> None:
        """`own` has the column of the topic's device field and of its time field."""
        self.wanted = {*wanted, *own}
        self.unseen = self.wanted - set(own)
        self.replaced = {field for field, column in own.items() if column != field}
        self.found_as = {field: own[field] for field in own if field in self.replaced}  # spelled another way

    def apply(self, payloads: list[Payload]) -> None:
        if self.unseen:
            columns = columns_of(payloads)
            for field in sorted(self.unseen):
                if column := find_field(field, payloads, columns):
                    self.unseen.discard(field)
                    self.found_as |= {} if column == field else {field: column}
        for field, column in self.found_as.items():
            replaces = field in self.replaced
            for payload, value in zip(payloads, read_column(payloads, column), strict=True):
                if value is not ABSENT and (replaces or field not in payload):
                    payload[field] = value
        for field, column in self.found_as.items():
            if column not in self.wanted and folded(column) == folded(field):
                for payload in payloads:
                    payload.pop(column, None)
