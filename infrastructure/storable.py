"""What both databases can hold. PostgreSQL takes no NUL in text or JSON, and neither takes NaN in JSON."""

import json
import math
from typing import Any

import orjson

from infrastructure.errors import InputError

MAX_JSON_DEPTH = 100


def storable_text(text: str) -> str:
    """For text from a message, which must be kept whatever it holds."""
    return text.replace("\0", "\N{REPLACEMENT CHARACTER}").encode(errors="replace").decode()


def storable_json(value: Any) -> str:
    """JSON text of a value from a message. NaN and infinities become null."""
    try:
        text = orjson.dumps(value)
        if b"\\u0000" not in text and text.count(b"[") + text.count(b"{") <= MAX_JSON_DEPTH:
            return text.decode()
    except TypeError:
        pass
    return json.dumps(_made_storable(value, MAX_JSON_DEPTH), ensure_ascii=False)


def _made_storable(value: Any, depth: int) -> Any:
    if isinstance(value, dict | list | tuple) and not depth:
        return "(nested too deep)"
    if isinstance(value, dict):
        return {storable_text(str(key)): _made_storable(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_made_storable(item, depth - 1) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, int):
        return value if value.bit_length() <= 1024 else None  # past what any JSON reader takes for a number
    return None if value is None else storable_text(str(value))


def check_storable(value: Any, depth: int = MAX_JSON_DEPTH) -> None:
    """For what a user typed, which is refused rather than altered."""
    if isinstance(value, dict | list | tuple):
        if not depth:
            raise InputError(f"A value nests at most {MAX_JSON_DEPTH} deep.")
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            check_storable(item, depth - 1)
    elif isinstance(value, str) and value != storable_text(value):
        raise InputError("This holds a NUL or a broken character, which cannot be stored. Remove it.")
    elif isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"{value} cannot be stored. Use a finite number.")
