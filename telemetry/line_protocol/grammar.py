"""The whole of line protocol, a point at a time. `plain_lines` is the fast form for the common lines."""

import math
import re
from typing import Any, NamedTuple

import orjson

from infrastructure.times import EARLIEST, NEVER
from telemetry.line_protocol.series import SeriesMemo, series_of, series_text

MAX_KEY_LENGTH = 65_535  # a measurement with its tags, as in InfluxDB

# Outside strings, a backslash escapes only a separator. Before anything else it is itself.
_KEY = re.compile(rb"[ \t]*+((?:[^ \n\\]++|\\ ?)*+) *+")
_COMMA = re.compile(r"(?<!\\),")
_EQUALS = re.compile(r"(?<!\\)=")
_ESCAPE = re.compile(r"\\([,= ])")
_NAME_ESCAPE = re.compile(r'\\([,= "])')
_FIELD = re.compile(
    rb'((?:[^ ,=\n\\]++|\\[ ,=]?)*+)=(?:"((?:[^"\\]++|\\.)*+)"(?![^ ,\r\n])|([^ ,\r\n]*+))(,?)', re.DOTALL
)
_STRING_ESCAPE = re.compile(rb'\\(["\\])')
_FLOAT = re.compile(rb"-?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?")
_INTEGER = re.compile(rb"-?[0-9]{1,100}")
_BOOLEANS = dict.fromkeys(b"t T true True TRUE".split(), True) | dict.fromkeys(
    b"f F false False FALSE".split(), False
)


class BadPointError(ValueError):
    def __init__(self, reason: str, reached: int = 0) -> None:
        super().__init__(reason)
        self.reached = reached  # the point's text goes at least this far


class Key(NamedTuple):
    """What a line says before its fields."""

    measurement: str
    series: bytes  # for `read_series`
    opening: bytes  # of the payload as JSON: the brace and the tags


def _read_key(text: bytes) -> Key:
    if len(text) > MAX_KEY_LENGTH:
        raise BadPointError(f"max key length exceeded: {len(text)} > {MAX_KEY_LENGTH}")
    measurement, *pairs = _COMMA.split(_text(text))
    if not measurement:
        raise BadPointError("missing measurement")
    tags = {}
    for pair in pairs:
        name, *values = (_ESCAPE.sub(r"\1", part) for part in _EQUALS.split(pair))
        if not name:
            raise BadPointError("missing tag key")
        if not any(values):
            raise BadPointError("missing tag value")
        if len(values) > 1:
            raise BadPointError("invalid tag format: write an equals sign in a value as \\=")
        if name in tags:
            raise BadPointError("duplicate tags")
        if name == "time":
            raise BadPointError('invalid tag key: a tag cannot be called "time"')
        tags[name] = values[0]
    series = series_of(tags)
    opening = orjson.dumps(series.tags)[:-1] + b"," if tags else b"{"
    return Key(_NAME_ESCAPE.sub(r"\1", measurement), series_text(series), opening)


read_key = SeriesMemo(_read_key).__getitem__


def read_point(body: bytes, start: int, unit: int, now: int | None) -> tuple[Key, dict[str, Any], int, int]:
    """The point at `start`: its key, fields and time, and where its last line ends."""
    head = _KEY.match(body, start)
    assert head is not None  # every part of it is optional
    key, position = read_key(head[1]), head.end()
    fields: dict[str, Any] = {}
    try:
        more = True
        while more:
            field = _FIELD.match(body, position)
            if field is None:
                is_empty = not fields and not body[position : line_end(body, position)].strip()
                raise BadPointError("missing fields" if is_empty else "invalid field format")
            name, string, bare, comma = field.groups()
            if not name:
                raise BadPointError("missing field key")
            value = _value(bare) if string is None else _text(_STRING_ESCAPE.sub(rb"\1", string))
            fields[_NAME_ESCAPE.sub(r"\1", _text(name))] = value
            position, more = field.end(), bool(comma)
        end = line_end(body, position)
        return key, fields, _time(body[position:end].strip(), unit, now), end
    except BadPointError as mistake:
        raise BadPointError(str(mistake), position) from None


def line_end(body: bytes, position: int) -> int:
    end = body.find(b"\n", position)
    return len(body) if end < 0 else end


def _text(raw: bytes) -> str:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        raise BadPointError("invalid UTF-8") from None


def _value(text: bytes) -> float | int | bool:
    if _FLOAT.fullmatch(text):
        if math.isinf(number := float(text)):
            raise BadPointError("invalid float: value out of range")
        return number
    if text.endswith((b"i", b"u")) and _INTEGER.fullmatch(text[:-1]):
        low, high = (-(2**63), 2**63) if text.endswith(b"i") else (0, 2**64)
        if not low <= (integer := int(text[:-1])) < high:
            raise BadPointError(f"unable to parse integer {integer}: value out of range")
        return integer
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    if not text:
        raise BadPointError("missing field value")
    if text.startswith(b'"'):
        raise BadPointError("unbalanced quotes")
    if text[:1] in b"+-.0123456789" or text.lower() in (b"nan", b"inf"):
        raise BadPointError("invalid number")
    raise BadPointError("invalid boolean: a string needs double quotes")


def _time(text: bytes, unit: int, now: int | None) -> int:
    if not text:
        if now is None:
            raise BadPointError("missing timestamp")
        return now - now % unit
    if not _INTEGER.fullmatch(text):
        is_several = b"=" in text  # as when lines end in a carriage return alone
        raise BadPointError("bad timestamp" + ": end each point with a line feed" * is_several)
    time = int(text) * unit
    if not EARLIEST < time < NEVER:
        raise BadPointError("time outside range (the years 1678 to 2262): is the precision right?")
    return time
