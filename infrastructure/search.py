"""Finding rows by what a user typed. SQLite and PostgreSQL find the same ones, in any locale."""

import json
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from django.db.models import Q, QuerySet
from django.utils.text import smart_split

from infrastructure.errors import InputError
from infrastructure.storable import storable_text

MAX_LENGTH = 200
MAX_WORDS = 10
_PAIR = re.compile(r'([^=]+)="?(.*)')
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")


def words_of(text: str) -> list[str]:
    """A phrase in quotes is one word."""
    words = [word.strip('"') for word in smart_split(storable_text(text[: MAX_LENGTH + 1]))]
    if len(text) > MAX_LENGTH or len(words) > MAX_WORDS:
        raise InputError(f"A search has at most {MAX_WORDS} words and {MAX_LENGTH} characters.")
    return list(filter(None, words))


def holding(word: str, columns: Iterable[str]) -> Q:
    """In any column and letter case. `volts=8.5` also finds that pair in JSON, since lists show it so."""
    if word.isascii() and not {*'="\\'} & {*word}:  # several times as fast
        return Q(*((f"{column}__icontains", word) for column in columns), _connector=Q.OR)
    pattern = _spellings(word)
    if pair := _PAIR.fullmatch(word):
        name, value = pair.groups()
        if _NUMBER.fullmatch(value):  # the whole number: 8 is 8.0, and not 80
            whole, _, decimals = value.partition(".")
            rest = rf"\.{decimals.rstrip('0')}0*" if decimals.strip("0") else r"(?:\.0+)?"
            pattern += f'|"{_spellings(name)}": ?"?{whole}{rest}["}},]'
        else:
            pattern += f'|"{_spellings(name)}": ?"?{_spellings(value)}'
    return Q(*((f"{column}__iregex", pattern) for column in columns), _connector=Q.OR)


def _spellings(text: str) -> str:
    """A pattern. A database may know the letter case of ASCII alone, and JSON may hold "ü" as an escape."""
    pattern = ""
    for letter in unicodedata.normalize("NFC", text):
        forms = {letter} if letter.isascii() else {letter, letter.lower(), letter.upper()}
        forms |= {unicodedata.normalize("NFD", form) for form in forms}
        forms |= {json.dumps(form)[1:-1] for form in forms}
        either = "|".join(map(re.escape, sorted(forms)))
        pattern += f"(?:{either})" if len(forms) > 1 else either
    return pattern


def name_meant(text: str, rows: QuerySet[Any], column: str) -> str:
    """Spaces around a name came with pasting it, unless a row is really named so."""
    text = storable_text(text)
    return text if text == text.strip() or rows.filter(**{column: text}).exists() else text.strip()
