"""A topic's computed fields."""

import keyword
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

import orjson

from infrastructure.errors import InputError
from telemetry.expressions import Expression, Unknown, parse_formula
from telemetry.expressions.functions import CONSTANTS
from telemetry.fields import ABSENT, MAX_FIELD_LENGTH, path_steps, read_column
from telemetry.messages import Payload

MAX_FORMULAS = 200  # of one topic


@dataclass(frozen=True, slots=True)
class Formulas:
    """A name belongs to its formula: what a message has under it is replaced, or dropped.

    No formula reads its own result, so a message from history comes out as if it were new.
    """

    in_order: tuple[tuple[str, Expression], ...] = ()  # each after those that it reads

    def __bool__(self) -> bool:
        return bool(self.in_order)

    @property
    def texts(self) -> dict[str, str]:
        return {name: formula.text for name, formula in self.in_order}

    def fields_behind(self, paths: Iterable[str]) -> set[str]:
        """What a message must bring for these to be read: each path itself, or what its formula reads."""
        fields = set(paths)
        for name, formula in reversed(self.in_order):
            if computed := {path for path in fields if _root(path) == name}:
                fields = fields - computed | formula.variables
        return fields

    def applied(
        self, payloads: list[Payload], on_error: Callable[[int, str], None] = lambda place, cause: None
    ) -> list[Payload]:
        """Copies, with the results. `on_error` hears once of each message that one cannot be computed for."""
        if not (self.in_order and payloads):
            return payloads
        payloads, errors = list(map(dict.copy, payloads)), dict[int, str]()
        for name, formula in self.in_order:
            columns = [read_column(payloads, path) for path in formula.inputs]
            results = _storable(formula.evaluate_columns(columns, ABSENT))
            for place, (payload, result) in enumerate(zip(payloads, results, strict=True)):
                if type(result) is not Unknown:
                    payload[name] = result
                    continue
                payload.pop(name, None)
                if result.is_error:
                    errors.setdefault(place, f'"{name}" cannot be computed: {result.reason}.')
        for place in sorted(errors):
            on_error(place, errors[place])
        return payloads


def parse_formulas(texts: object) -> Formulas:
    """From `{name: formula}`, in any order, since neither JSON nor PostgreSQL keeps one."""
    if not isinstance(texts, Mapping):
        raise InputError('Write computed fields as pairs, such as {"watts": "volts * amps"}.', "fields")
    if len(texts) > MAX_FORMULAS:
        raise InputError(f"A topic has at most {MAX_FORMULAS} computed fields.", "fields")
    formulas = {name: _formula(name, text) for name, text in texts.items()}
    needs = {
        name: sorted(formulas.keys() & map(_root, formulas[name].variables)) for name in sorted(formulas)
    }
    try:
        return Formulas(tuple((name, formulas[name]) for name in TopologicalSorter(needs).static_order()))
    except CycleError as error:
        first, *others, _ = error.args[1]
        through = f", through {', '.join(reversed(others))}" if others else ""
        problem = f'The formula of "{first}" reads "{first}"{through}. Give the result a name of its own.'
        raise InputError(problem, "fields", first) from None


def _formula(name: object, text: object) -> Expression:
    is_name = isinstance(name, str) and name.isidentifier() and len(name) <= MAX_FIELD_LENGTH
    try:
        if not is_name or keyword.iskeyword(str(name)) or name in CONSTANTS:
            raise InputError("needs another name: letters, digits and underscores, and no reserved word.")
        if type(text) not in (str, int, float) or not str(text).strip():
            raise InputError("needs a formula, such as volts * amps.")
        if not (formula := parse_formula(text)).inputs:
            raise InputError("reads no field. Write a field's name with no quotes, as in volts * amps.")
        return formula
    except InputError as mistake:
        raise InputError(f'The computed field "{name}" {mistake.message}', "fields", str(name)) from None


def _root(path: str) -> Any:
    return path_steps(path)[0]


def _storable(results: list[Any]) -> list[Any]:
    """History holds JSON, in which a whole number of over 64 bits is a float."""
    with suppress(TypeError):
        if set(map(type, results)) <= {float, bool, Unknown} or orjson.dumps(results):
            return results
    return list(map(_as_json, results))


def _as_json(result: Any) -> Any:
    with suppress(TypeError):
        return orjson.dumps(result) and result
    with suppress(OverflowError):
        if type(result) is int:
            return float(result)
    return Unknown("the result cannot be stored", is_error=True)
