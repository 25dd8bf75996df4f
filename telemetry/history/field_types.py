"""The fields in a batch of payloads, and their types."""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

from telemetry.messages import Payload

FieldTypes = dict[str, list[str]]  # by path

MAX_FIELDS = 2_000
_MAX_DEPTH = 8
_SAMPLES = 4
_TYPE_NAMES = {float: "float", int: "integer", str: "string", bool: "boolean", list: "list", dict: "object"}


def field_types(payloads: Sequence[Payload]) -> FieldTypes:
    """Every top-level field is found. Types and nested fields come from its last value and a few samples."""
    latest: Payload = payloads[-1] if payloads else {}
    if len(set().union(*payloads)) > len(latest):  # rare, and slower to follow up
        latest = {}
        deque(map(latest.update, payloads), maxlen=0)
    found: FieldTypes = {}
    for payload in (latest, *payloads[: -1 : len(payloads) // _SAMPLES + 1]):
        _note_fields(payload, "", _MAX_DEPTH, found)
    return found


def _note_fields(values: dict[str, Any], prefix: str, depth: int, found: FieldTypes) -> None:
    for key, value in values.items():
        path = prefix + key
        if type(value) is dict and depth:
            _note_fields(value, path + ".", depth - 1, found)
        elif path in found or len(found) < MAX_FIELDS:
            names = found.setdefault(path, [])
            name = _TYPE_NAMES.get(type(value))
            if name and name not in names:
                names.append(name)


def merge_field_types(parts: Iterable[FieldTypes]) -> FieldTypes:
    merged: FieldTypes = {}
    for part in parts:
        for path, names in part.items():
            if path not in merged:
                if len(merged) < MAX_FIELDS:
                    merged[path] = names
            elif merged[path] != names:
                merged[path] = sorted({*merged[path], *names})
    return merged


def has_field(fields: FieldTypes, path: str) -> bool:
    """Or may have, if none or too many are known. A list's items are not listed, nor an object beside its members."""
    if path in fields or path.partition("[")[0] in fields or not 0 < len(fields) < MAX_FIELDS:
        return True
    return any(known.startswith(f"{path}.") for known in fields)
