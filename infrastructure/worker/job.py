"""Background work. An app declares its own as `JOBS`, a list in its jobs.py."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Job:
    """A plain function that finds its due work in the database.

    `run` does a bounded piece of work, a second or so, and returns True if more is waiting: it is then called
    again at once. An exception is logged, and the job is tried again later.

    With `due`, the work is split by key, such as a destination or a generator. `due()` lists the keys that
    have work, and `run(key)` is called for each on a thread of its own, so that a slow one holds up no other.

    A process may die at any point, and two workers may make the same call at once. So `run` claims its rows,
    for instance with a conditional UPDATE, or does only what is safe to do twice.
    """

    name: str  # unique, such as "outbox.trim"
    run: Callable[..., bool | None]
    every: int  # nanoseconds between looks for work
    due: Callable[[], Iterable[str]] | None = None
    concurrency: int = 1  # the most keys that are worked on at once
