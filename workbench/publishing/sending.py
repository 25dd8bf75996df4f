"""Sends parts in order, each until it is accepted."""

import zlib
from collections.abc import Iterable
from time import monotonic, sleep
from typing import Protocol

from infrastructure.errors import InputError
from telemetry.files.options import Target
from workbench.backtest.text_table import counted
from workbench.progress import Progress
from workbench.publishing.parts import Part

FIRST_WAIT = 0.2
MAX_WAIT = 10.0


class TryAgainError(Exception):
    def __init__(self, reason: str, wait: float = 0) -> None:
        super().__init__(reason)
        self.wait = wait


class Receiver(Protocol):
    def target(self, topic: str) -> Target:
        """The topic's stored settings, and the fields that stored rules read."""

    def change_topic(self, name: str, settings: dict[str, str]) -> bool:
        """Makes the topic if there is none. False if this is not allowed."""

    def send(self, part: Part, key: str) -> None:
        """Returns once the part is durable. Raises TryAgainError, or InputError if it is refused for good."""

    def notes(self) -> list[str]: ...

    def close(self) -> None: ...


def send_parts(
    parts: Iterable[Part], receiver: Receiver, key: str, patience: float, progress: Progress
) -> int:
    """Returns the number of rows. A part's key is the same in each try, so it takes effect once."""
    sent = 0
    try:
        for number, part in enumerate(parts):
            _send(part, receiver, f"{key}-{number}-{zlib.crc32(part.body):x}", patience, progress)
            sent += part.count
            if progress.is_due:
                progress.show(f"Sent {counted(sent, 'row')}")
    except (TryAgainError, InputError, KeyboardInterrupt) as failure:
        if not sent and not isinstance(failure, TryAgainError):
            raise
        raise InputError(
            f"{str(failure) or 'Interrupted.'} Stopped after {counted(sent, 'row')}. "
            f"To go on with no repeats, run the same command with --key {key}"
        ) from None
    return sent


def _send(part: Part, receiver: Receiver, key: str, patience: float, progress: Progress) -> None:
    deadline, wait = monotonic() + patience, FIRST_WAIT
    while True:
        try:
            return receiver.send(part, key)
        except TryAgainError as failure:
            left = deadline - monotonic()
            if left <= 0:
                raise
            if progress.is_due:
                progress.show(f"{failure} Trying again.")
            sleep(min(max(wait, failure.wait), left))
            wait = min(2 * wait, MAX_WAIT)
