import logging
import sys

import pytest

from config.logs import RedactingFormatter

SECRET = "tg_" + "0f" * 32


def formatted(text, exc_info=None):
    return RedactingFormatter().format(logging.makeLogRecord({"msg": text, "exc_info": exc_info}))


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        (f"Not Found: /api/{SECRET}/", "Not Found: /api/tg_***/"),
        ("GET /query?u=me&p=hunter2&db=a", "GET /query?u=me&p=***&db=a"),
        ("redis://:hunter2@cache:6379/0 is away", "redis://:***@cache:6379/0 is away"),
        ("Authorization: Basic dXNlcjpodW50ZXIyaHVudGVy", "Authorization: Basic ***"),
        ("see http://localhost:8000/admin/?step=1", "see http://localhost:8000/admin/?step=1"),
    ],
)
def test_credentials_are_taken_out_of_a_line(line, shown):
    assert formatted(line) == shown


def test_credentials_are_taken_out_of_a_traceback():
    try:
        raise ValueError(SECRET)
    except ValueError:
        assert formatted("failed", sys.exc_info()).endswith("ValueError: tg_***")
