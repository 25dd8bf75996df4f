"""What a table's cell means. Each is read by itself, so that one odd cell does not change the others."""

import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import orjson

from telemetry.errors import InputError
from telemetry.fields import ABSENT
from telemetry.payloads import whole_number

DECIMAL_MARKS = {"point": ".", "comma": ","}

_FLAGS = {"true": True, "false": False}
_NO_NUMBER = re.compile(r"[-+]?(nan|inf|infinity)|n/?a|null|none|-+|\?|#[a-z/0]+[!?]?", re.IGNORECASE)
_EXPONENT = r"(?:[eE][-+]?[0-9]+)"
_WHOLE = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,18})")  # with a leading zero it is a code, such as 007
_SPELLINGS = {
    mark: re.compile(
        rf"[-+]?(?:[0-9]{{0,40}}[{mark}][0-9]+{_EXPONENT}?|[0-9]{{1,40}}[{mark}]"
        rf"|(?:0|[1-9][0-9]{{0,40}}){_EXPONENT}"
        rf"|[1-9][0-9]{{0,2}}(?:[{other} '][0-9]{{3}}){{1,6}}(?:[{mark}][0-9]+)?)"
    )
    for mark, other in (".,", ",.")
}
_DEVICE_NUMBER = re.compile(r"(0|[1-9][0-9]{0,14})(\.0)?")
_IN_PLAIN_NUMBERS = b"-+.,0123456789eE"


class AmbiguousNumberError(InputError):
    def __init__(self, cell: str) -> None:
        super().__init__(
            f'"{cell}" may have a decimal mark or a thousands separator. '
            "Save the file without thousands separators, or give --decimal point or --decimal comma."
        )
        self.cell = cell


@dataclass(frozen=True, slots=True)
class ColumnStyle:
    decimal: str | None = "."  # settles 1,234 and 1.234; None if nothing does
    numeric: bool = True  # then "n/a" and its kin are null

    def read(self, cell: str) -> Any:
        """The value, or ABSENT for an empty cell."""
        text = cell.strip()
        if not text:
            return ABSENT
        readings = _readings(text)
        if len(set(readings.values())) > 1:
            if self.decimal is None:
                raise AmbiguousNumberError(cell)
            return readings[self.decimal]
        if readings:
            return next(iter(readings.values()))
        if self.numeric and _NO_NUMBER.fullmatch(text):
            return None
        return _FLAGS.get(text.lower(), _plain_text(text))

    def read_all(self, cells: Sequence[str]) -> list[Any]:
        """As `read` for each, but a column of plain numbers is parsed in one call."""
        joined = ",".join(cells).encode()
        if (self.decimal == "." or b"." not in joined) and not joined.translate(None, _IN_PLAIN_NUMBERS):
            with suppress(orjson.JSONDecodeError):
                numbers = orjson.loads(b"[%b]" % joined)
                if len(numbers) == len(cells) and -(2**63) < min(numbers) <= max(numbers) < 2**63:
                    return numbers
        values = {cell: self.read(cell) for cell in dict.fromkeys(cells)}
        return list(map(values.__getitem__, cells))


def read_name(cell: str) -> Any:
    """A device's cell. It stays as written, so 1.10 and 1e3 are names, unless it is a plain whole number."""
    text = cell.strip()
    if number := _DEVICE_NUMBER.fullmatch(text):
        return int(number[1])
    return _plain_text(text) or ABSENT


def _plain_text(text: str) -> str:
    return unicodedata.normalize("NFC", text.rstrip("\0").replace("\u00a0", " "))


def _readings(text: str) -> dict[str, int | float | None]:
    """The number that the text spells, by the decimal mark with which it does."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    if _WHOLE.fullmatch(text):
        return dict.fromkeys(".,", whole_number(text))
    return {mark: _number(text, mark) for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(text)}


def _number(text: str, mark: str) -> int | float | None:
    digits = re.sub(rf"[^-+0-9eE{mark}]", "", text).replace(mark, ".")
    if _WHOLE.fullmatch(digits):
        return whole_number(digits)
    return number if math.isfinite(number := float(digits)) else None


def find_styles(columns: Sequence[Sequence[str]], separator: str, decimal: str = "") -> list[ColumnStyle]:
    """How each column writes its numbers, judged from a sample of its cells and then from the others'."""
    cells = [{cell.strip() for cell in column} - {""} for column in columns]
    readings = [{cell: _readings(cell) for cell in column} for column in cells]
    marks = [{mark for found in column.values() if len(found) == 1 for mark in found} for column in readings]
    everywhere = set().union(*marks)
    styles = []
    for column, own in zip(readings, marks, strict=True):
        shown = own or everywhere
        mark = decimal or (min(shown) if len(shown) == 1 else _usual_mark(column, separator))
        words = [cell for cell, found in column.items() if not found and not _NO_NUMBER.fullmatch(cell)]
        has_numbers = any(column.values())
        styles.append(ColumnStyle(mark, has_numbers or not (words or "none" in map(str.lower, column))))
    return styles


def _usual_mark(column: dict[str, dict[str, int | float | None]], separator: str) -> str | None:
    """The decimal mark where no cell shows it."""
    unclear = [cell for cell, found in column.items() if len(set(found.values())) > 1]
    has_commas = any("," in cell for cell in unclear)
    if separator != ";":
        return None if has_commas else "."
    # Beside 987, the cell 1.234 may well be the larger.
    if not unclear or any(len(cell) == 3 and cell.isdigit() for cell in column):
        return None
    return "," if has_commas else "."
