"""A value as tables and pages show it. Text is in quotes, so that `"0"` can be told from `0`."""

import json
from collections.abc import Mapping
from typing import Any

from infrastructure.storable import storable_text


def value_text(value: Any, max_length: int | None = None, rounded: bool = False) -> str:
    """As JSON. With `rounded`, a float has ten digits, which hides the noise of arithmetic."""
    if rounded and isinstance(value, float):
        return f"{value:.10g}"
    text = json.dumps(value, ensure_ascii=False, default=str)
    if max_length and len(text) > max_length:
        text = f"{text[: max_length - 1]}…"
    return storable_text(text)


def pairs_text(values: Mapping[str, Any], max_length: int | None = None, rounded: bool = False) -> str:
    """Such as `volts=11.2 mode="idle"`. `max_length` is for each value."""
    return " ".join(f"{name}={value_text(value, max_length, rounded)}" for name, value in values.items())
