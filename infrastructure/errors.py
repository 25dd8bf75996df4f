"""A user's mistake, with its place."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher

_KEY = re.compile(r"\w[\w.-]{0,99}")
_SYNONYMS = {"avg": "mean", "average": "mean"}

DATABASE_AWAY = "The database is not available. Try again shortly."


class InputError(Exception):
    """Shown to the user as one message, never as a traceback.

    `path` leads to the faulty setting, such as `("variables", "volts")`. A form turns it into a field, and
    a rules file into a line. `place` is the file and line, once they are known.
    """

    def __init__(self, message: str, *path: str | int, place: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.path = path
        self.place = place

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message

    def under(self, *path: str | int) -> "InputError":
        """The same mistake, as seen from the setting that holds it."""
        return InputError(self.message, *path, *self.path, place=self.place)


class NewerFormatError(InputError):
    """It stops the reader. To skip the data would lose what an upgrade can still read."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence, with its leading space, that offers the nearest known word; empty if none is near."""
    typed, spellings = word.casefold(), {name.casefold(): name for name in known}
    for meant in (typed, _SYNONYMS.get(typed)):
        if meant and (near := [name for name in spellings if _is_near(meant, name)]):
            nearest = max(near, key=lambda name: SequenceMatcher(None, name, meant).ratio())
            return f' Did you mean "{spellings[nearest]}"?'
    return ""


def _is_near(word: str, name: str) -> bool:
    """Whether the one is a slip for the other, a short form of it, or a whole part of it."""
    short, long = sorted((word, name), key=len)
    if len(short) == len(long) > 2 and (
        sum(map(str.__ne__, word, name)) == 1 or sorted(word) == sorted(name)
    ):
        return True
    if len(short) > 2 and f" {_words(short)} " in f" {_words(long)} ":
        return True
    stem = short[:-1] if len(short) > 3 else short  # so that volts is near voltage
    if stem and long.startswith(stem) and 2 * len(short) >= len(long):
        return True
    letters = SequenceMatcher(None, name, word)
    return all(share() > 0.75 for share in (letters.real_quick_ratio, letters.quick_ratio, letters.ratio))


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name))


def check_key(key: object) -> None:
    """Of a trigger or a generator."""
    if not isinstance(key, str) or not _KEY.fullmatch(key):
        raise InputError(f'"{key}" cannot be a key. Use up to 100 letters, digits, "_", "-" and ".".', "key")
