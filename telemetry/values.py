"""What a value means when a device sends it as text: a number, a null or a truth value.

Text is stored as it came. It is read here, at each use, because only the use says what it is: `"1.10"` is a
number beside 1.2, and a version beside `"1.1"`.
"""

import math
import re
from typing import Any

MAX_NUMBER_LENGTH = 100
MAX_CACHED_TEXTS = 50_000

_NULL_WORDS = {"", "unavailable", "unknown", "n/a", "null", "none"}
_TRUTH_WORDS = dict.fromkeys(("on", "true", "yes", "open"), True) | dict.fromkeys(
    ("off", "false", "no", "closed"), False
)
_HEXADECIMAL = re.compile(r"0x[0-9a-f]+")


def is_null(value: object) -> bool:
    """NaN and infinity are no more a reading than null is."""
    return value is None or (type(value) is float and not math.isfinite(value))


class _TextCache(dict[str, Any]):
    """By text: the number that it spells, None for a null word, or else the text. A hit runs no Python."""

    def __missing__(self, text: str) -> Any:
        if len(text) > MAX_NUMBER_LENGTH:
            return text
        if len(self) >= MAX_CACHED_TEXTS:
            self.clear()
        value = self[text] = _read(text)
        return value


def _read(text: str) -> Any:
    word = text.strip().lower()
    if word in _NULL_WORDS:
        return None
    if "_" in word or not word.isascii():  # Python would take 1_2, and the digits of other scripts
        return text
    try:
        number = float(word)
    except ValueError:
        return int(word, 16) if _HEXADECIMAL.fullmatch(word) else text
    if not math.isfinite(number):
        return None
    return int(word) if word.lstrip("+-").isdigit() else number


TEXT_AS_NUMBER = _TextCache()


def as_number(value: Any) -> Any:
    """Text as the number that it spells, or None for a null word. All else is returned as it is."""
    return TEXT_AS_NUMBER[value] if type(value) is str else value


def as_boolean(text: str) -> Any:
    """Text beside True or False: a truth word as a bool, and otherwise as beside a number."""
    value = TEXT_AS_NUMBER[text]
    if type(value) is str:
        return _TRUTH_WORDS.get(text.strip().lower(), text)
    if value is None:
        return None if text.strip() else False
    return bool(value) if value in (0, 1) else value


def truth_of(value: Any) -> bool | None:
    """None if it is neither true nor false."""
    if type(value) is str:
        value = as_boolean(value)
    return None if is_null(value) else bool(value)


def equals_only_itself(text: str) -> bool:
    """Whether, written in a condition, it can equal no number and no boolean."""
    return TEXT_AS_NUMBER[text] is None or type(as_boolean(text)) is str


def side_by_side(left: Any, right: Any, ordered: bool = False) -> tuple[Any, Any]:
    """Two values as each is read beside the other, for `==`, or if `ordered` for `<`. A null word is None."""
    kind, other_kind = type(left), type(right)
    if kind is not other_kind:
        return _beside(left, other_kind), _beside(right, kind)
    if kind is str and ordered:
        numbers = TEXT_AS_NUMBER[left], TEXT_AS_NUMBER[right]
        if numbers != (None, None) and str not in map(type, numbers):
            return numbers
    elif kind is list and left != right:
        pairs = [side_by_side(*pair, ordered) for pair in zip(left, right, strict=False)]
        both = len(pairs)
        return [pair[0] for pair in pairs] + left[both:], [pair[1] for pair in pairs] + right[both:]
    elif kind is dict and left != right and left.keys() == right.keys():
        pairs = [side_by_side(left[key], right[key]) for key in left]
        return dict(enumerate(pair[0] for pair in pairs)), dict(enumerate(pair[1] for pair in pairs))
    return left, right


def _beside(value: Any, other_kind: type) -> Any:
    if type(value) is not str:
        return value
    if other_kind is bool:
        return as_boolean(value)
    return TEXT_AS_NUMBER[value] if other_kind in (int, float) else value


def is_null_beside(value: Any, other: Any) -> bool:
    """Whether `value` is null, or is a null word where `other` is a number (even as text) or a boolean."""
    if type(value) is not str:
        return is_null(value)
    return TEXT_AS_NUMBER[value] is None and _beside(value, type(as_number(other))) is None


def differs(value: Any, other: Any) -> bool | None:
    """For two readings of one field. None if either is null beside the other."""
    if is_null_beside(value, other) or is_null_beside(other, value):
        return None
    value, other = side_by_side(value, other)
    return value != other


def number_in(value: Any) -> Any:
    """The number that it is or spells, with a boolean as 0 or 1. None if there is none."""
    if (kind := type(value)) is str:
        kind = type(value := TEXT_AS_NUMBER[value])
    return (
        value
        if kind is int or (kind is float and not value - value)
        else int(value)
        if kind is bool
        else None
    )
