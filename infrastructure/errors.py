"""A user's mistake, with its place."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

_KEY = re.compile(r"\w[\w.-]{0,99}")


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


def suggestion(word: str, known: Iterable[str], cutoff: float = 0.5) -> str:
    """A sentence, with its leading space, that offers the nearest known word; empty if none is near."""
    spellings = {name.casefold(): name for name in known}
    nearest = get_close_matches(word.casefold(), spellings, n=1, cutoff=cutoff)
    return f' Did you mean "{spellings[nearest[0]]}"?' if nearest else ""


def check_key(key: object) -> None:
    """Of a trigger or a generator."""
    if not isinstance(key, str) or not _KEY.fullmatch(key):
        raise InputError(f'"{key}" cannot be a key. Use up to 100 letters, digits, "_", "-" and ".".', "key")
