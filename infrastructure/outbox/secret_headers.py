"""Headers that a destination needs, such as its API key. A value may name an environment variable."""

import os
import re
from collections.abc import Mapping

from infrastructure.errors import InputError

# Only variables that were set aside for this can be named, so a rule's author cannot read DATABASE_URL.
PREFIX = "TIDEGATE_SECRET_"
HIDDEN = "<hidden>"  # shown in place of a secret; written back, it keeps the one that is stored
MAX_HEADERS = 20
MAX_VALUE_LENGTH = 8000

_REFERENCE = re.compile(rf"\$\{{([^}}]*)\}}|\$({PREFIX}\w+)")
_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,100}")
_VALUE = re.compile(rf"[ -~]{{0,{MAX_VALUE_LENGTH}}}")
_RESERVED = {"host", "content-length", "transfer-encoding", "connection", "upgrade", "idempotency-key"}


def check_headers(headers: object) -> None:
    """For when a rule is saved. No message repeats a value."""
    if not isinstance(headers, dict) or len(headers) > MAX_HEADERS:
        raise InputError(f'Write up to {MAX_HEADERS} headers as {{"X-Api-Key": "${{{PREFIX}NAME}}"}}.')
    for name, value in headers.items():
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise InputError("A header's name is letters, digits and hyphens, such as X-Api-Key.")
        if name.lower() in _RESERVED:
            raise InputError(f"Tidegate sets the header {name} itself.")
        _check_value(name, value)
        check_references(value)


def check_references(text: str) -> None:
    for reference in _REFERENCE.finditer(text):
        _variable(reference)


def names_variable(text: str) -> bool:
    return bool(_REFERENCE.search(text))


def expand_secrets(text: str) -> str:
    """Replaces each `${TIDEGATE_SECRET_NAME}` by that environment variable."""
    return _REFERENCE.sub(_look_up, text)


def expand_headers(headers: Mapping[str, str]) -> dict[str, str]:
    expanded = {name: expand_secrets(value).strip() for name, value in headers.items()}
    for name, value in expanded.items():
        _check_value(name, value)
    return expanded


def _check_value(name: str, value: object) -> None:
    if not isinstance(value, str) or not _VALUE.fullmatch(value):
        raise InputError(
            f"The header {name} must be one line of ASCII text, up to {MAX_VALUE_LENGTH:,} long."
        )


def _variable(reference: re.Match[str]) -> str:
    variable = reference[1] or reference[2] or ""
    if not variable.startswith(PREFIX):
        raise InputError(f"Only environment variables whose names start with {PREFIX} can be used.")
    return variable


def _look_up(reference: re.Match[str]) -> str:
    variable = _variable(reference)
    if not os.getenv(variable):
        raise InputError(f"The environment variable {variable} is not set where the worker runs.")
    return os.environ[variable]
