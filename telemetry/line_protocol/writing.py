"""Points as line protocol."""

from collections.abc import Mapping
from typing import Any

import orjson

# Line protocol has no way to hold a line break outside a string.
_MEASUREMENT = str.maketrans({",": "\\,", " ": "\\ ", "\n": "\\n", "\r": "\\r"})
_NAME = _MEASUREMENT | str.maketrans({"=": "\\="})
_STRING = str.maketrans({'"': '\\"', "\\": "\\\\"})


def to_line(measurement: str, tags: Mapping[str, str], fields: Mapping[str, Any], time: int) -> str:
    """An empty tag and a null field are left out, as line protocol has neither. Time is in nanoseconds."""
    key = [_escaped(measurement, _MEASUREMENT)]
    key += [
        f"{_escaped(name, _NAME)}={_escaped(value, _NAME)}" for name, value in sorted(tags.items()) if value
    ]
    values = [
        f"{_escaped(name, _NAME)}={_value(value)}" for name, value in fields.items() if value is not None
    ]
    return f"{','.join(key)} {','.join(values)} {time}"


def _escaped(name: str, escapes: Mapping[int, str]) -> str:
    """Nor can a name end in a backslash, which would escape the separator after it. A space goes between."""
    return (name + " " if name.endswith("\\") else name).translate(escapes)


def _value(value: Any) -> str:
    if type(value) is bool:
        return "true" if value else "false"
    if type(value) is int:
        return f"{value}i" if -(2**63) <= value < 2**63 else repr(float(value))
    if type(value) is float:
        return repr(value)
    text = value if type(value) is str else orjson.dumps(value).decode()
    return f'"{text.translate(_STRING)}"'
