"""Regular expressions. RE2 has the syntax of InfluxDB's, and no pattern makes it slow."""

import re
from collections.abc import Callable
from functools import lru_cache

import re2

from infrastructure.errors import InputError

_LITERAL = r"(?:[^][\\^$.|?*+(){}]|\\[^\w\s])+"
_EXACT = re.compile(rf"\^(?:{_LITERAL}|\({_LITERAL}(?:\|{_LITERAL})*\))\$")
_OPTIONS = re2.Options()
_OPTIONS.log_errors = False
_OPTIONS.never_capture = True


@lru_cache(maxsize=128)
def matcher(pattern: str) -> Callable[[str], bool]:
    """Tells whether the pattern occurs in a text."""
    try:
        search = re2.compile(pattern, _OPTIONS).search
    except re2.error as problem:
        cause = problem.args[0].decode(errors="replace")[:100]
        raise InputError(f"found a bad regular expression ({cause})") from None
    return lambda text: search(text.encode(errors="replace")) is not None


def exact_texts(pattern: str) -> list[str] | None:
    """All that it matches, if it is `^a$` or `^(a|b)$`, as Grafana writes a variable's values."""
    if not _EXACT.fullmatch(pattern):
        return None
    return [re.sub(r"\\(.)", r"\1", text) for text in re.findall(_LITERAL, pattern)]
