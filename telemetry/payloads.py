"""Reading JSON messages."""

import json
from contextlib import suppress
from typing import Any

import orjson

from infrastructure.errors import InputError

MAX_DEPTH = 100
# Parsed, a few bytes of JSON can take fifty times as many, so a limit on a body's size is not enough.
MAX_MESSAGES = 500_000
MAX_CONTAINERS = 1_000_000
MAX_VALUES = 5_000_000
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'",[{'))
# Digits become 0, what a number may follow becomes a colon, and all else an x.
_OUTLINE = bytes(
    ord("0" if byte in b"-0123456789" else ":" if byte in b":,[ \t\r\n" else "x") for byte in range(256)
)
_LONG_NUMBER = b":" + b"0" * 20
_PARSER_DEPTH = 1024  # orjson's own limit
_PADDING = _PARSER_DEPTH - MAX_DEPTH


class TooLargeError(InputError):
    """The same messages would be taken in parts."""

    def __init__(self, excess: str) -> None:
        super().__init__(f"The body {excess}. Send it in parts.")


def parse_json(body: bytes) -> tuple[Any, bytes]:
    """The value, and the same as strict JSON. NaN and Infinity, which Python and others write, become null."""
    if len(body) > 2 * MAX_CONTAINERS:  # a shorter one has room for neither too many of those nor of values
        _check_counts(body)
    value, strict = _parse(body)
    if type(value) is list and len(value) > MAX_MESSAGES:
        raise TooLargeError(f"has more than {MAX_MESSAGES:,} messages")
    return value, strict


def _check_counts(body: bytes) -> None:
    if _excess_in(body):  # which may lie in strings
        marks = body.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
        if excess := _excess_in(_outside_quotes(marks)):
            raise TooLargeError(f"has more than {excess}")


def _outside_quotes(marks: bytes) -> bytes:
    import numpy as np

    codes = np.frombuffer(marks, np.uint8)
    return codes[~np.logical_xor.accumulate(codes == ord('"'))].tobytes()


def _excess_in(text: bytes) -> str:
    containers = text.count(b"{") + text.count(b"[")
    if containers > MAX_CONTAINERS:
        return f"{MAX_CONTAINERS:,} objects and arrays"
    return f"{MAX_VALUES:,} values" if containers + text.count(b",") > MAX_VALUES else ""


def has_long_number(body: bytes) -> bool:
    """Whether it may have. Searching from the end is several times as fast here."""
    return body.translate(_OUTLINE).rfind(_LONG_NUMBER) >= 0


def _parse(body: bytes) -> tuple[Any, bytes]:
    with suppress(orjson.JSONDecodeError):
        if not has_long_number(body):
            return _parse_strict(body), body
    try:
        text = body.decode("utf-8-sig")
        if "\0" in text:  # UTF-16 passes for UTF-8 with these between its letters
            raise UnicodeError
        strict = orjson.dumps(json.loads(text, parse_int=whole_number))
        return _parse_strict(strict), strict
    except UnicodeError:
        raise InputError("This is not JSON: it is not text in UTF-8.") from None
    except (RecursionError, orjson.JSONDecodeError, orjson.JSONEncodeError) as error:
        problem = "is not valid UTF-8" if "UTF-8" in str(error) else f"nests more than {MAX_DEPTH} deep"
        raise InputError(f"The JSON {problem}.") from None
    except json.JSONDecodeError as error:
        raise InputError(
            f"This is not JSON: {error.msg} at line {error.lineno}, column {error.colno}."
        ) from None


def _parse_strict(body: bytes) -> Any:
    if len(body) < 20_000 and body.count(b"[") + body.count(b"{") <= MAX_DEPTH:
        return orjson.loads(body)
    # Brackets around the body use up the parser's spare depth, which is far quicker than a walk afterwards.
    value = orjson.loads(b"".join((b"[" * _PADDING, body, b"]" * _PADDING)))
    for _ in range(_PADDING):
        if len(value) != 1:
            raise orjson.JSONDecodeError("not one value", "", 0)
        value = value[0]
    return value


def whole_number(digits: str) -> int | str:
    """Past 64 bits it stays text, so that an id keeps all its digits. Conditions still read it as a number."""
    return int(digits) if len(digits) < 21 and -(2**63) <= int(digits) < 2**64 else digits


def parse_each(bodies: list[bytes]) -> list[Any]:
    """Each body's value, or its InputError."""
    with suppress(orjson.JSONDecodeError):
        # A short one cannot nest too deep.
        if max(map(len, bodies), default=0) <= 2 * MAX_DEPTH and not has_long_number(b" ".join(bodies)):
            return list(map(orjson.loads, bodies))
    values = []
    for body in bodies:
        try:
            values.append(parse_json(body)[0])
        except InputError as mistake:
            values.append(mistake)
    return values
