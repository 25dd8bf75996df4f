"""Sends parts in order, each until it is accepted."""

import zlib
from collections.abc import Iterable, Iterator
from time import monotonic, sleep
from typing import Protocol

from infrastructure.errors import InputError
from telemetry.files.options import Target
from workbench.backtest.text_table import counted
from workbench.progress import Progress
from workbench.publishing.parts import Part, is_full

FIRST_WAIT = 0.2
MAX_WAIT = 10.0


class TryAgainError(Exception):
    def __init__(self, reason: str, wait: float = 0) -> None:
        super().__init__(reason)
        self.wait = wait


class Receiver(Protocol):
    parts_at_once: int

    def targets(self) -> dict[str, Target] | None:
        """As `target`, for each topic that is stored or read. None if that may not be known."""

    def target(self, topic: str) -> Target:
        """The topic's stored settings, and the fields that stored rules read."""

    def change_topic(self, name: str, settings: dict[str, str]) -> bool:
        """Makes the topic if there is none. False if this is not allowed."""

    def send(self, parts: dict[str, Part]) -> None:
        """By their keys. Returns once they are durable. Raises TryAgainError, or InputError if refused for good."""

    def notes(self) -> list[str]: ...

    def close(self) -> None: ...


def send_parts(
    parts: Iterable[Part], receiver: Receiver, key: str, patience: float, progress: Progress
) -> int:
    """Returns the number of rows. A part's key is the same in each try, so it takes effect once."""
    sent = 0
    try:
        for group in _groups(parts, key, receiver.parts_at_once):
            _send(group, receiver, patience, progress)
            sent += sum(part.count for part in group.values())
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


def _groups(parts: Iterable[Part], key: str, most: int) -> Iterator[dict[str, Part]]:
    """Topics that take turns make many small parts, which share one write."""
    group: dict[str, Part] = {}
    rows = size = 0
    for number, part in enumerate(parts):
        group[f"{key}-{number}-{zlib.crc32(part.body):x}"] = part
        rows, size = rows + part.count, size + len(part.body)
        if len(group) >= most or is_full(rows, 2 * size):
            yield group
            group, rows, size = {}, 0, 0
    if group:
        yield group


def _send(parts: dict[str, Part], receiver: Receiver, patience: float, progress: Progress) -> None:
    deadline, wait = monotonic() + patience, FIRST_WAIT
    while True:
        try:
            return receiver.send(parts)
        except TryAgainError as failure:
            left = deadline - monotonic()
            if left <= 0:
                raise
            if progress.is_due:
                progress.show(f"{failure} Trying again.")
            sleep(min(max(wait, failure.wait), left))
            wait = min(2 * wait, MAX_WAIT)
