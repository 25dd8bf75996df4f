"""Gives a file's columns the spelling that the rules use."""

from collections.abc import Collection, Iterable
from typing import Any

from telemetry.fields import ABSENT, path_steps, read_field
from telemetry.files.names import find_column, folded
from telemetry.messages import Payload


def find_field(field: str, payloads: list[Payload], columns: Collection[str]) -> str | None:
    """How these payloads, whose keys are `columns`, spell the field; None if none has it."""
    if column := find_column(field, columns):
        return column
    steps = path_steps(field)
    if len(steps) == 1 or not find_column(str(steps[0]), columns):
        return None
    return next(filter(None, (_spelled_path(steps, payload) for payload in payloads)), None)


def _spelled_path(steps: Iterable[str | int], value: Any) -> str | None:
    path = ""
    for step in steps:
        if isinstance(step, int):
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
    def __init__(self, wanted: Iterable[str]) -> None:
        self.wanted = sorted(set(wanted))
        self.unseen = set(self.wanted)
        self.found_as: dict[str, str] = {}  # the fields that the file spells another way

    def note(self, field: str, column: str) -> None:
        self.unseen.discard(field)
        if column != field:
            self.found_as[field] = column

    def apply(self, payloads: list[Payload]) -> None:
        if self.unseen:
            columns = columns_of(payloads)
            for field in sorted(self.unseen):
                if column := find_field(field, payloads, columns):
                    self.note(field, column)
        for field, column in self.found_as.items():
            for payload in payloads:
                if field not in payload and (value := read_field(payload, column)) is not ABSENT:
                    payload[field] = value
        for field, column in self.found_as.items():
            if column not in self.wanted and folded(column) == folded(field):
                for payload in payloads:
                    payload.pop(column, None)
