"""An MQTT payload as JSON messages."""

import codecs
import re
from itertools import compress
from typing import Any

import orjson

from infrastructure.errors import InputError
from telemetry.bus.contract import MAX_REFUSAL_LENGTH
from telemetry.payloads import MAX_DEPTH, parse_each, parse_json, whole_number

MAX_PAYLOAD_SIZE = 2**20
MAX_IN_ARRAY = 10_000
MAX_WORDS_LENGTH = 1000
_MAX_ENCODED_SIZE = 3 * MAX_PAYLOAD_SIZE  # it must fit one message on any bus
# Numbers and flags as printf and Python write them, which JSON does not allow.
_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|[+-]?(?:nan|inf)", re.IGNORECASE)
_WHOLE_NUMBER = re.compile(r"([+-]?)0*([0-9]+)")
_OPEN, _CLOSE = b"{}"
_FLAGS = {"true": True, "false": False}


def read_values(payloads: list[bytes]) -> list[Any]:
    """Each payload's value, or its InputError. Plain objects, the usual case, are parsed together."""
    are_objects = [
        each[0] == _OPEN and each[-1] == _CLOSE and len(each) <= MAX_PAYLOAD_SIZE for each in payloads
    ]
    objects = iter(parse_each(list(compress(payloads, are_objects))))
    return [
        next(objects) if is_object else _value_or_mistake(payload)
        for payload, is_object in zip(payloads, are_objects, strict=True)
    ]


def encode_messages(value: Any, device: dict[str, str]) -> bytes:
    """JSON objects with commas between them, each with `device` written into it. Raises InputError."""
    messages = [value] if type(value) is dict else _messages(value)
    for message in messages:
        message.update(device)
    encoded = orjson.dumps(messages)
    if len(encoded) > _MAX_ENCODED_SIZE:
        raise InputError(f"With its device in each item, the message has over {_MAX_ENCODED_SIZE:,} bytes.")
    if len(encoded) > 2 * MAX_DEPTH and encoded.count(b"[") + encoded.count(b"{") > MAX_DEPTH:
        parse_json(encoded)  # wrapped, it may nest too deep, and the cacher would reject its whole batch
    return encoded[1:-1]


def excerpt(payload: bytes) -> bytes:
    """For the list of rejected messages, which shows only text."""
    try:
        text = payload.decode()[:MAX_REFUSAL_LENGTH]
    except UnicodeDecodeError:
        return b""
    return text.encode() if "".join(text.split()).isprintable() else b""


def _messages(value: Any) -> list[dict[str, Any]]:
    if isinstance(value, InputError):
        raise value
    if type(value) is not list or not value or any(type(item) is not dict for item in value):
        return [{"value": value}]
    if len(value) > MAX_IN_ARRAY:
        raise InputError(f"The array has {len(value):,} messages, and the limit is {MAX_IN_ARRAY:,}.")
    return value


def _value_or_mistake(payload: bytes) -> Any:
    if len(payload) > MAX_PAYLOAD_SIZE:
        return InputError(f"The message has {len(payload):,} bytes, and the limit is {MAX_PAYLOAD_SIZE:,}.")
    try:
        return _value(payload.removeprefix(codecs.BOM_UTF8).rstrip(b"\0"))
    except InputError as mistake:
        return mistake


def _value(payload: bytes) -> Any:
    if payload.lstrip().startswith((b"{", b"[", b'"')):
        return parse_json(payload)[0]
    try:
        text = payload.decode().strip()
    except UnicodeDecodeError as error:
        raise InputError(
            f"This is neither JSON nor text in UTF-8 (see byte {error.start + 1:,} of {len(payload):,}). "
            "Binary payloads and other encodings are not read."
        ) from None
    if not 0 < len(text) <= MAX_WORDS_LENGTH or not text.isprintable():
        raise InputError(
            f"This is neither JSON nor one line of up to {MAX_WORDS_LENGTH:,} printable characters in UTF-8."
        )
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return whole_number(whole[1].strip("+") + whole[2])
    if _NUMBER.fullmatch(text):
        return float(text)
    return None if text == "null" else _FLAGS.get(text.lower(), text)
