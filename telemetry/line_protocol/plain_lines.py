"""The fast form of `grammar`, for lines with no string and no escape.

Such fields are nearly JSON already. A few replacements over a whole block make them so, and orjson checks
the numbers. Whatever is doubtful raises ValueError, and is left to the grammar.
"""

from itertools import repeat

import orjson

from telemetry.line_protocol.grammar import Key, read_key
from telemetry.times import EARLIEST, NEVER

_DIGITS = b"0123456789"
_ALL_BUT_SEPARATORS = bytes(set(range(256)) - set(b",="))
_DIGITS_AS_ZERO = bytes.maketrans(_DIGITS, b"0" * 10)
_NEAR_64_BITS = b"0" * 19 + b"i,"
_BOOLEANS = {b":truee0": b":true", b":falsee0": b":false", b":Truee0": b":true", b":Falsee0": b":false"}


def is_plain(text: bytes) -> bool:
    return not (b'"' in text or b"\\" in text or b"#" in text or b"\t" in text or b"\r" in text)


def read_plain_lines(
    lines: list[bytes], unit: int, now: int | None
) -> tuple[list[Key], list[bytes], list[int]]:
    """For each line: its key, its fields as JSON with no braces, and its time."""
    keys, fields, *rest = zip(*map(bytes.split, lines, repeat(b" ")), strict=True)
    times = [now - now % unit] * len(lines) if not rest and now is not None else _times(rest, unit)
    return list(map(read_key, keys)), _as_json(fields), times


def _times(columns: list[tuple[bytes, ...]], unit: int) -> list[int]:
    (stamps,) = columns
    if b"".join(stamps).translate(None, _DIGITS + b"-"):
        raise ValueError("a timestamp")
    times = list(map(int, stamps)) if unit == 1 else [int(stamp) * unit for stamp in stamps]
    if min(times) <= EARLIEST or max(times) >= NEVER:
        raise ValueError("a time's range")
    return times


def _as_json(fields: tuple[bytes, ...]) -> list[bytes]:
    text = b",\n".join(fields) + b","
    separators = text.translate(None, _ALL_BUT_SEPARATORS)
    if separators != b"=," * (len(separators) // 2):
        raise ValueError("a separator")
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
    members = (b'"' + text[:-2]).replace(b',"\n', b'},{"')
    if any(map(dict.__contains__, orjson.loads(b"[{%b}]" % members), repeat(""))):
        raise ValueError("an empty key")
    return members.split(b"},{")
