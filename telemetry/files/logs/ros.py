"""The payload of a ROS message, whether it is from a bag or from a live system."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.base import normalize_fieldname
from rosbags.typesys.msg import normalize_msgtype
from rosbags.typesys.store import Typestore

from telemetry.fields import path_steps
from telemetry.files.logs.log import ALL_FIELDS
from telemetry.messages import Payload

_BETWEEN_IDL_FILES = "=" * 80 + "\nIDL: "
_NO_FIELD = "structure_needs_at_least_one_member"

Steps = tuple[Any, ...]


def ros_type(name: str) -> str:
    """As ROS 2 spells it: `std_msgs/msg/String`."""
    return normalize_msgtype(name)


def ros_decoder(
    type_name: str, definition: str, encoding: str, fields: frozenset[str] = ALL_FIELDS
) -> Callable[[bytes], Payload] | None:
    """None for a type with no definition. `encoding` is the definition's: `ros1msg`, `ros2msg` or `ros2idl`."""
    store = _types(type_name, definition, encoding)
    try:
        convert = _converter(store, type_name, [path_steps(path) for path in fields])
    except LookupError:
        try:  # a field is misspelt, and the error lists them all
            convert = _converter(store, type_name, [])
        except LookupError:
            return None
    deserialize = store.deserialize_ros1 if encoding == "ros1msg" else store.deserialize_cdr
    return lambda data: convert(deserialize(data, type_name))


@lru_cache(maxsize=256)
def _types(type_name: str, definition: str, encoding: str) -> Typestore:
    if not definition and encoding != "ros1msg":
        return _standard_types()
    store = get_typestore(Stores.EMPTY)
    if encoding == "ros2idl":
        first, *named = definition.split(_BETWEEN_IDL_FILES)
        for text in filter(str.strip, (first, *(part.partition("\n")[2] for part in named))):
            store.register(get_types_from_idl(text))
    else:
        store.register(get_types_from_msg(definition, type_name))
    return store


@lru_cache(maxsize=1)
def _standard_types() -> Typestore:
    """Humble was the last release whose bags hold no definitions."""
    return get_typestore(Stores.ROS2_HUMBLE)


def _converter(store: Typestore, type_name: str, paths: Iterable[Steps]) -> Callable[[Any], Payload]:
    """Gives the fields that `paths` lead to, or all. Raises LookupError for an unknown field or type."""
    kinds = {name: kind for name, kind in store.fielddefs[type_name][1] if name != _NO_FIELD}
    below: dict[str, list[Steps]] = defaultdict(list)
    for first, *rest in paths:
        below[first].append(tuple(rest))
    parts = [
        (
            name,
            normalize_fieldname(name),
            _for_field(store, kinds[name], below[name] if all(below[name]) else []),
        )
        for name in list(below or kinds)
    ]

    def convert(message: Any) -> Payload:
        payload = {}
        for name, attribute, inner in parts:
            value = getattr(message, attribute)
            payload[name] = inner(value) if inner else value
        return payload

    return convert


def _for_field(store: Typestore, kind: Any, paths: list[Steps]) -> Callable[[Any], Any] | None:
    """None for a value that is taken as it is."""
    node, detail = kind
    if node == Nodetype.NAME:
        return _converter(store, detail, paths)
    if node == Nodetype.BASE:
        return None
    if item := _for_field(store, detail[0], []):
        return lambda items: list(map(item, items))
    return lambda items: items if type(items) is list else items.tolist()
