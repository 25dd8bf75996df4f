"""What a table's cell means. Each is read by itself, so that one odd cell does not change the others."""

import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import orjson

from infrastructure.errors import InputError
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
_ROUNDED_ID = re.compile(r"[1-9][.,][0-9]+[eE]\+[1-9][0-9]")
_IN_PLAIN_NUMBERS = b"-+.,0123456789eE"
_ISO_TIMES = re.compile(rb"(?:[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][-+0-9:.Z]++,)++")
_DATA = re.compile(r"[-+\u2212]?[.,]?[0-9][-+0-9.,:/ eETZ]*")
_FORMULA_ERROR = re.compile(r"#(N/A|NV|[A-Z\u00c0-\u00dd/0_ ]+[!?]|#{2,})|Err:[0-9]{3}")
_WITH_UNIT = re.compile(r"([-+\u2212]?[0-9][0-9.,' ]{0,40}?)(\s?)((?:[^\W\d_]|[°%℃℉])\S{0,11})")
_KNOWN_UNIT = re.compile(
    r"[°º]\w?|[℃℉%].*|\w+/\w+|[kMGmµμuhcd]?(V|A|W|Wh|VA|var|Ah|Hz|Pa|bar|Ω|g|m|m[23²³]|s|[lL]|N|Nm|J|i?B)"
    r"|[CFKh]|deg[CF]?|dB[mA]?|ppm|ppb|rpm|psi|lx|lux|mph|kph|kn|ft|in|mi|lbs?|min|mmHg|inHg"
)
_VERSION_NAME = re.compile(r"firmware|version|revision|(?<![a-z])(fw|ver)(?![a-z])", re.IGNORECASE)

Number = int | float | str | None  # past 64 bits, a whole number stays text


class TypedNumber(str):
    """A cell that the file itself holds as a number, so that its decimal mark is not in doubt."""

    __slots__ = ()


class CellError(InputError):
    def __init__(self, cell: str, problem: str) -> None:
        super().__init__(f'"{cell}" {problem}')
        self.cell = cell


def is_data(cell: str) -> bool:
    """Whether it is a number or a time in digits, which no header or row of units holds."""
    return bool(_DATA.fullmatch(cell.strip()))


def is_null_word(cell: str) -> bool:
    return bool(_NO_NUMBER.fullmatch(cell.strip()))


def is_infinite(cell: str) -> bool:
    return cell.strip().lstrip("-+").lower() in ("inf", "infinity")


def is_formula_error(cell: str) -> bool:
    return bool(_FORMULA_ERROR.fullmatch(cell.strip()))


def is_unit(cell: str) -> bool:
    return bool(_KNOWN_UNIT.fullmatch(text := cell.strip())) or text[:1] + text[-1:] in ("", "[]", "()", "--")


def holds_versions(column: str) -> bool:
    """Such a column is text, since 1.10 is not 1.1."""
    return bool(_VERSION_NAME.search(column))


@dataclass(frozen=True, slots=True)
class ColumnStyle:
    decimal: str | None = "."  # settles 1,234 and 1.234; None if nothing does
    numeric: bool = True  # then "n/a" and its kin are null
    unit: str = ""  # that follows each number

    def read(self, cell: str) -> Any:
        """The value, or ABSENT for an empty cell."""
        text = cell.strip()
        if not text:
            return ABSENT
        readings = _readings(text.removesuffix(self.unit).rstrip())
        if len(set(readings.values())) > 1:
            if type(cell) is TypedNumber:
                return readings["."]
            if self.decimal is None:
                raise CellError(
                    cell,
                    "may have a decimal mark or a thousands separator. "
                    "Save the file without thousands separators, or give --decimal point or --decimal comma.",
                )
            return readings[self.decimal]
        if readings:
            return next(iter(readings.values()))
        if self.numeric and (is_null_word(text) or is_formula_error(text)):
            return None
        return _FLAGS.get(text.lower(), _plain_text(text))

    def read_all(self, cells: Sequence[str]) -> list[Any]:
        """As `read` for each, but a column of plain numbers is parsed in one call, and one of times is left alone."""
        joined = ",".join(cells).encode()
        if (self.decimal == "." or b"." not in joined) and not joined.translate(None, _IN_PLAIN_NUMBERS):
            with suppress(orjson.JSONDecodeError):
                numbers = orjson.loads(b"[%b]" % joined)
                if len(numbers) == len(cells) and -(2**63) < min(numbers) <= max(numbers) < 2**63:
                    return numbers
        if _ISO_TIMES.fullmatch(joined + b",") and joined.count(b",") < len(cells):
            return list(cells)
        values = {cell: self.read(cell) for cell in dict.fromkeys(cells)}
        return list(map(values.__getitem__, cells))


def read_name(cell: str) -> Any:
    """A device's cell. It stays as written, so 1.10 and 1e3 are names, unless it is a plain whole number."""
    text = cell.strip()
    if number := _DEVICE_NUMBER.fullmatch(text):
        return int(number[1])
    return read_text(_plain_text(text) if not text.isascii() or "\0" in text else cell)


def read_text(cell: str) -> Any:
    if _ROUNDED_ID.fullmatch(text := cell.strip()):
        raise CellError(
            cell,
            "is a long number that a spreadsheet has rounded. Export it again, with that column as text.",
        )
    return text or ABSENT


def _plain_text(text: str) -> str:
    return unicodedata.normalize("NFC", text.rstrip("\0").replace("\u00a0", " "))


def _readings(text: str) -> dict[str, Number]:
    """The number that the text spells, by the decimal mark with which it does."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    if _WHOLE.fullmatch(text):
        return dict.fromkeys(".,", whole_number(text))
    return {mark: _number(text, mark) for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(text)}


def _number(text: str, mark: str) -> Number:
    digits = re.sub(rf"[^-+0-9eE{mark}]", "", text).replace(mark, ".")
    if _WHOLE.fullmatch(digits):
        return whole_number(digits)
    return number if math.isfinite(number := float(digits)) else None


def find_styles(columns: Sequence[Sequence[str]], separator: str, decimal: str = "") -> list[ColumnStyle]:
    """How each column writes its numbers, judged from a sample of its cells and then from the others'."""
    cells = [{cell.strip() for cell in column} - {""} for column in columns]
    units = list(map(_common_unit, cells))
    cells = [
        {cell.removesuffix(unit).rstrip() for cell in one} for one, unit in zip(cells, units, strict=True)
    ]
    readings = [{cell: _readings(cell) for cell in column} for column in cells]
    marks = [{mark for found in column.values() if len(found) == 1 for mark in found} for column in readings]
    everywhere = set().union(*marks)
    styles = []
    for column, own, unit in zip(readings, marks, units, strict=True):
        shown = own or everywhere
        mark = decimal or (min(shown) if len(shown) == 1 else _usual_mark(column, separator))
        words = [cell for cell, found in column.items() if not found and not _NO_NUMBER.fullmatch(cell)]
        has_numbers = any(column.values())
        numeric = has_numbers or not (words or "none" in map(str.lower, column))
        styles.append(ColumnStyle(mark, numeric, unit))
    return styles


def _common_unit(cells: set[str]) -> str:
    """The unit in which each number ends. Codes such as 4G, 12B and 2 North have none."""
    found = []
    for cell in cells:
        if cell.lstrip("-+\u2212")[:1].isdigit():
            if not (parts := _WITH_UNIT.fullmatch(cell)) or not _readings(parts[1]):
                return ""
            found.append(parts.groups())
    if len({unit for _, _, unit in found}) != 1:
        return ""
    _, space, unit = found[0]
    measured = not all(number.isdigit() for number, _, _ in found)
    if _KNOWN_UNIT.fullmatch(unit):
        return unit if space or measured or unit not in "ABCFJKLN" else ""
    return unit if space and measured else ""


def _usual_mark(column: dict[str, dict[str, Number]], separator: str) -> str | None:
    """The decimal mark where no cell shows it."""
    unclear = [cell for cell, found in column.items() if len(set(found.values())) > 1]
    has_commas = any("," in cell for cell in unclear)
    if separator != ";":
        return None if has_commas else "."
    # Beside 987, the cell 1.234 may well be the larger.
    if not unclear or any(len(cell) == 3 and cell.isdigit() for cell in column):
        return None
    return "," if has_commas else "."
