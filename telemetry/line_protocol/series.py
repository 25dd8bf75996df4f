"""A series' name as a device, and its stored form."""

from collections.abc import Callable
from hashlib import blake2b
from typing import TypeVar

import orjson

from telemetry.devices import MAX_DEVICE_LENGTH
from telemetry.messages import Series

Value = TypeVar("Value")

_MEMO_BYTES = 16 * 1024 * 1024
_ENTRY_BYTES = 100
_SEPARATORS = str.maketrans({"\\": "\\\\", ",": "\\,", "=": "\\="})


class SeriesMemo(dict[bytes, Value]):
    """Reads each series once. It is bounded by the size of its keys, which senders choose."""

    def __init__(self, read: Callable[[bytes], Value]) -> None:
        self._read = read
        self._size = 0

    def __missing__(self, text: bytes) -> Value:
        if self._size > _MEMO_BYTES:
            self.clear()
            self._size = 0
        value = self[text] = self._read(text)
        self._size += len(text) + _ENTRY_BYTES
        return value


def series_of(tags: dict[str, str]) -> Series:
    """Its device is `cpu=cpu0,host=a`: always a valid name, and another one for other tags."""
    tags = dict(sorted(tags.items()))
    device = ",".join(f"{key.translate(_SEPARATORS)}={tags[key].translate(_SEPARATORS)}" for key in tags)
    if not device.isprintable():
        device = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in device)
    if len(device) > MAX_DEVICE_LENGTH:
        digest = blake2b(device.encode(), digest_size=12).hexdigest()
        device = f"{device[: MAX_DEVICE_LENGTH - len(digest) - 1]}~{digest}"
    return Series(tags, device or None)


def series_text(series: Series) -> bytes:
    """One line of JSON."""
    return orjson.dumps(
        (series.tags, series.device, True) if series.distinct else (series.tags, series.device)
    )


# The same text gives the same object, which nobody may change.
read_series: Callable[[bytes], Series] = SeriesMemo(lambda text: Series(*orjson.loads(text))).__getitem__
