"""Text with placeholders, such as `{device}` or `{values.volts:.1f}`.

A placeholder is only ever a key into plain data, so a template can reach nothing else.
"""

import json
import re
from collections.abc import Callable
from typing import Any

from infrastructure.errors import InputError, suggestion
from telemetry.fields import ABSENT, read_field

NAMES = (
    *("event", "state", "event_type", "level", "trigger", "trigger_name", "device"),
    *("time", "start", "fired", "end", "duration", "values", "metadata", "id", "link"),
)
MAX_TEMPLATE_LENGTH = 2000
MAX_VALUE_LENGTH = 300

_WITH_FIELDS = ("values", "metadata")
_TOKEN = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|[{}]")
_PLACEHOLDER = re.compile(r"(?P<path>[^:]*)(?::\.(?P<decimals>[0-9])f)?")
_OTHER_SYNTAX = re.compile(r"\{\{ *([a-z_][\w.]*) *(?:\|[^{}]*)?\}\}")


def check_template(template: str) -> None:
    if len(template) > MAX_TEMPLATE_LENGTH:
        raise InputError(f"A template has at most {MAX_TEMPLATE_LENGTH:,} characters.")
    if doubled := _OTHER_SYNTAX.search(template):
        raise InputError(f"A placeholder has single braces. Write {{{doubled[1]}}}, not {doubled[0]}.")
    for token in _TOKEN.finditer(template):
        if token[0] in ("{", "}"):
            raise InputError(
                f'The "{token[0]}" at character {token.start() + 1} has no partner. '
                f"For a brace as text, write {token[0] * 2}."
            )
        if token[1] is not None:
            _check_placeholder(token[1])


def _check_placeholder(text: str) -> None:
    parts = _PLACEHOLDER.fullmatch(text.strip())
    if not parts:
        raise InputError(f"{{{text}}}: the only format is a number of decimals, as in {{values.volts:.1f}}.")
    name, dot, field = parts["path"].partition(".")
    if name not in NAMES:
        hint = suggestion(name, NAMES) or f" There are: {', '.join(NAMES)}."
        variable = f" For a variable, write {{values.{name}}}." if name.isidentifier() else ""
        raise InputError(f"{{{text}}} is not a placeholder.{hint}{variable}")
    if dot and not (field and name in _WITH_FIELDS):
        raise InputError(f"{{{text}}}: only values and metadata have fields, as in {{values.volts}}.")


def look_up(template: str, facts: dict[str, Any]) -> dict[str, str]:
    """The text for each of the template's placeholders. One that the event lacks is empty."""
    texts = {}
    for token in _TOKEN.finditer(template):
        if token[1] and (parts := _PLACEHOLDER.fullmatch(token[1].strip())):
            name, _, field = parts["path"].partition(".")
            value = facts.get(name, ABSENT)
            if field:
                value = read_field(value, field) if isinstance(value, dict) else ABSENT
            texts[token[1]] = _one_line(_spelled(value, parts["decimals"]))
    return texts


def names_in(template: str, texts: dict[str, str]) -> set[str]:
    """Those of its placeholders that give any text, less their fields."""
    filled = (token[1] for token in _TOKEN.finditer(template) if texts.get(token[1]))
    return {re.split(r"[.:]", placeholder.strip())[0] for placeholder in filled}


def fill(template: str, texts: dict[str, str], escape: Callable[[str], str] = str) -> str:
    """In one pass, so that braces in a value stay as they are."""
    return _TOKEN.sub(lambda token: escape(texts.get(token[1], "")) if token[1] else token[0][0], template)


def _spelled(value: Any, decimals: str | None) -> str:
    if decimals and (type(value) is float or (type(value) is int and value.bit_length() < 1000)):
        return f"{value:.{decimals}f}"
    if isinstance(value, dict):
        return ", ".join(f"{name} = {_plain(item)}" for name, item in value.items())
    return "" if value is ABSENT else _plain(value)


def _plain(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _one_line(text: str) -> str:
    """A title may become a mail or HTTP header, and a line break could pass for another event."""
    short = text if len(text) <= MAX_VALUE_LENGTH else f"{text[:MAX_VALUE_LENGTH]}..."
    return (
        short if short.isprintable() else "".join(letter if letter.isprintable() else " " for letter in short)
    )
