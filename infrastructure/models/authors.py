"""Who is changing the rules, for the models that keep their history."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

LONGEST_AUTHOR = 200
current_author: ContextVar[str] = ContextVar("current_author", default="")


@contextmanager
def changes_by(author: object) -> Iterator[None]:
    """`author` is a user, or words such as "tidegate apply"."""
    before = current_author.set(str(author)[:LONGEST_AUTHOR])
    try:
        yield
    finally:
        current_author.reset(before)
