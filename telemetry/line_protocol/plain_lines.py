"""The fast form of `grammar`, for lines with no escape in their fields and no line break in a string.

Such fields are nearly JSON already. A few replacements over a whole block make them so, and orjson checks
the numbers. Whatever is doubtful raises ValueError, and is left to the grammar.
"""

import re
from itertools import chain, repeat

import orjson

from infrastructure.times import EARLIEST, NEVER
from telemetry.line_protocol.grammar import Key, read_key

_DIGITS = b"0123456789"
_ALL_BUT_SEPARATORS = bytes(set(range(256)) - set(b",="))
_DIGITS_AS_ZERO = bytes.maketrans(_DIGITS, b"0" * 10)
_NEAR_64_BITS = b"0" * 19 + b"i,"
_BOOLEANS = {b":truee0": b":true", b":falsee0": b":false", b":Truee0": b":true", b":Falsee0": b":false"}


# While a block is split at its separators, these stand for what may hold one.
_STRING, _ESCAPED_SPACE = b"\0", b"\1"
_PLAIN_LINE = re.compile(rb'(?:[^" \\\t\r]++|\\ ?)++ [^"\\\t\r]*+(?:(?<==)"[^"\\]*+"[^"\\\t\r]*+)*+')


def is_bare(text: bytes) -> bool:
    """A quick test for a whole body: it has no string, escape, comment or odd space."""
    return not (b'"' in text or b"\\" in text or b"#" in text or b"\t" in text or b"\r" in text)


def is_plain(line: bytes) -> bool:
    return is_bare(line) or _PLAIN_LINE.fullmatch(line) is not None


def read_plain_lines(
    lines: list[bytes], unit: int, now: int | None
) -> tuple[list[Key], list[bytes], list[int]]:
    """For each line: its key, its fields as JSON with no braces, and its time."""
    text = b"\n".join(lines)
    strings: list[bytes] = []
    if is_masked := b'"' in text or b"\\" in text:
        if _STRING in text or _ESCAPED_SPACE in text:
            raise ValueError("a control character")
        parts = text.replace(b"\\ ", _ESCAPED_SPACE).split(b'"')
        lines, strings = _STRING.join(parts[::2]).split(b"\n"), parts[1::2]
    keys, fields, *rest = zip(*map(bytes.split, lines, repeat(b" ")), strict=True)
    if is_masked:
        keys = tuple(map(bytes.replace, keys, repeat(_ESCAPED_SPACE), repeat(b"\\ ")))
    times = [now - now % unit] * len(lines) if not rest and now is not None else _times(rest, unit)
    return list(map(read_key, keys)), _as_json(fields, strings), times


def _times(columns: list[tuple[bytes, ...]], unit: int) -> list[int]:
    (stamps,) = columns
    if b"".join(stamps).translate(None, _DIGITS + b"-"):
        raise ValueError("a timestamp")
    times = list(map(int, stamps)) if unit == 1 else [int(stamp) * unit for stamp in stamps]
    if min(times) <= EARLIEST or max(times) >= NEVER:
        raise ValueError("a time's range")
    return times


def _as_json(fields: tuple[bytes, ...], strings: list[bytes]) -> list[bytes]:
    text = b",\n".join(fields) + b","
    separators = text.translate(None, _ALL_BUT_SEPARATORS)
    if separators != b"=," * (len(separators) // 2):
        raise ValueError("a separator")
    if strings and text.count(b"=%b," % _STRING) != len(strings):
        raise ValueError("something beside a string")
    integers = text.count(b"i,")
    if integers and (
        text.translate(None, _DIGITS + b"-").count(b"=i,") != integers
        or _NEAR_64_BITS in text.translate(_DIGITS_AS_ZERO)
        or b"=-0i" in text
    ):
        raise ValueError("an integer")
    # An exponent makes `1` a float, as it is in line protocol, and makes all that is no number invalid.
    text = text.replace(b"=", b'":').replace(b",", b'e0,"')
    if integers:
        text = text.replace(b"ie0,", b",")
    if b"ee0," in text:
        for spelling, boolean in _BOOLEANS.items():
            text = text.replace(b'"%b,' % spelling, b'"%b,' % boolean)
    text = b'"' + text[:-2].replace(b',"\n', b'\n"')
    if strings:
        quoted = [*map(b'":"%b"'.__mod__, strings), b""]
        text = b"".join(chain.from_iterable(zip(text.split(b'":%be0' % _STRING), quoted, strict=True)))
    if any(map(dict.__contains__, orjson.loads(b"[{%b}]" % text.replace(b"\n", b"},{")), repeat(""))):
        raise ValueError("an empty key")
    return text.split(b"\n")
