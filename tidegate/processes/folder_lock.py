"""One `tidegate up` for each data folder. The locks die with their holders, so none is ever stale."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from infrastructure.errors import InputError


@contextmanager
def lock_folder(home: Path) -> Iterator[int]:
    """Yields a file descriptor for the processes to inherit.

    After `up` is killed they take a moment to stop, and the next `up` waits on it until they have.
    """
    with open(home / "up.lock", "w") as own, open(home / "processes.lock", "w") as inherited:
        try:
            fcntl.flock(own, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"Tidegate is already running on {home}. Stop it, or set TIDEGATE_HOME to another folder."
            ) from None
        fcntl.flock(inherited, fcntl.LOCK_EX)
        yield inherited.fileno()
