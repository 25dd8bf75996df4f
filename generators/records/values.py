"""The ways to make a point's value up."""

import math
from collections.abc import Callable
from fractions import Fraction
from random import Random
from typing import Any

import orjson

from generators.settings import Settings, not_one_of, shown
from infrastructure.errors import InputError
from infrastructure.times import MILLISECOND

Draw = Callable[[int, int, Random], Any]  # from the firing's number, its time, and its random numbers
DATA_TYPES = ("string", "int", "long", "float", "double", "boolean")


def _random(_: Settings) -> Draw:
    return lambda count, now, random: random.random()


def _increment(settings: Settings) -> Draw:
    begin, step = settings.number("begin", 0, -1e100, 1e100), settings.number("step", 1, -1e100, 1e100)
    if type(begin) is int and type(step) is int:
        return lambda count, now, random: _within_64_bits(int(begin + count * step))
    first, each = _as_written(begin), _as_written(step)
    return lambda count, now, random: float(first + count * each)


def _range(settings: Settings) -> Draw:
    settings.require("min", "max")
    decimals = settings.whole("decimals", 2, most=15)
    least, most = (settings.number(name, least=-(10**18), most=10**18) for name in ("min", "max"))
    scale = 10**decimals
    low, high = math.ceil(_as_written(least) * scale), math.floor(_as_written(most) * scale)
    if low > high:
        raise InputError(f"No number with {decimals} decimals lies from {least} to {most}.", "max")
    if not decimals:
        return lambda count, now, random: random.randint(low, high)
    return lambda count, now, random: random.randint(low, high) / scale


def _now(_: Settings) -> Draw:
    return lambda count, now, random: now // MILLISECOND


def _fixed(settings: Settings) -> Draw:
    settings.require("input")
    given = settings.get("input")
    if isinstance(given, list | dict):
        raise InputError(f"This takes one value, not {shown(given)}.", "input")
    value = given
    if "data_type" in settings:
        text = given if isinstance(given, str) else orjson.dumps(given).decode()
        data_type = settings.choice("data_type", DATA_TYPES, "a data type")
        if (value := _converted(text, data_type)) is None:
            raise InputError(f"{shown(given)} is not of the type {data_type}.", "input")
    return lambda count, now, random: value


VALUES: dict[str, tuple[Callable[[Settings], Draw], tuple[str, ...]]] = {
    "random": (_random, ()),
    "increment": (_increment, ("begin", "step")),
    "range": (_range, ("min", "max", "decimals")),
    "now": (_now, ()),
    "fixed": (_fixed, ("input", "data_type")),
}


def read_value(given: Any) -> Draw:
    """A kind with no settings may be given by its name alone."""
    given = given if isinstance(given, dict) else {"kind": given}
    kind = str(given.get("kind", "")).lower()
    if kind not in VALUES:
        raise not_one_of(kind, VALUES, "a kind of value", "kind")
    read, names = VALUES[kind]
    return read(Settings(given, f"a value of the kind {kind}", ["kind", *names]))


def _as_written(number: float) -> Fraction:
    """So that three steps of 0.1 make 0.3."""
    return Fraction(str(number))


def _within_64_bits(number: int) -> float:
    return number if -(2**63) <= number < 2**63 else float(number)


def _converted(text: str, data_type: str) -> Any:
    if data_type == "string":
        return text
    if data_type == "boolean":
        return {"true": True, "false": False}.get(text.strip().lower())
    try:
        number = int(text) if data_type in ("int", "long") else float(text)
    except ValueError:
        return None
    fits = -(2**63) <= number < 2**63 if type(number) is int else math.isfinite(number)
    return number if fits else None
