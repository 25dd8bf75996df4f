"""Python's search for cycles, which finds none among modules or messages and so only costs time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """What is made in here lasts as long as the process, and is never searched."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def expect_batches() -> None:
    """For a process that makes short-lived objects by the thousand."""
    gc.freeze()
    gc.set_threshold(200_000, 20, 100)
