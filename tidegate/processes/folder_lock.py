"""One `tidegate up` for each data folder. The locks die with their holders, so none is ever stale."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from infrastructure.errors import InputError


@contextmanager
def lock_folder(home: Path) -> Iterator[None]:
    """After `up` is killed its processes take a moment to stop, and the next `up` waits until they have."""
    with open(home / "up.lock", "w") as own, open(home / "processes.lock", "w") as inherited:
        try:
            fcntl.flock(own, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"Tidegate is already running on {home}. Stop it, or set TIDEGATE_HOME to another folder."
            ) from None
        fcntl.flock(inherited, fcntl.LOCK_EX)
        os.register_at_fork(after_in_child=own.close)
        yield
