"""What the bridge tells its user, on standard error. However often a thing happens, it takes few lines."""

import sys
import threading
import time
from collections import Counter
from contextlib import suppress

from infrastructure.times import SECOND, to_iso
from workbench.backtest.text_table import counted, printable

COUNTS_EVERY = 10.0  # seconds
MAX_CAUSES = 100  # in that time


class Notices:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._states: dict[str, str] = {}
        self._dropped: Counter[tuple[str, str]] = Counter()
        self._due = 0.0

    def say(self, text: str) -> None:
        now = to_iso(time.time_ns() // SECOND * SECOND)
        with suppress(OSError):  # a full disk or a closed pipe must not stop the messages
            sys.stderr.write(f"{now} {printable(text)}\n")

    def state(self, of: str, text: str) -> None:
        """Said only when it changes."""
        if self._states.get(of) != text:
            self._states[of] = text
            self.say(text)

    def dropped(self, count: int, cause: str, noun: str = "message") -> None:
        """`cause` goes on from "Dropped 3 messages"."""
        with self._lock:
            is_listed = (noun, cause) in self._dropped or len(self._dropped) < MAX_CAUSES
            self._dropped[noun, cause if is_listed else "for other causes."] += count

    def say_dropped(self, at_once: bool = False) -> None:
        with self._lock:
            if not self._dropped or not (at_once or time.monotonic() >= self._due):
                return
            dropped, self._dropped, self._due = self._dropped, Counter(), time.monotonic() + COUNTS_EVERY
        for (noun, cause), count in dropped.items():
            self.say(f"Dropped {counted(count, noun)} {cause}")
