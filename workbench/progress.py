"""Progress of a long command, on stderr. A short one shows none."""

import math
import sys
from time import monotonic
from typing import Self

QUIET_SECONDS = 2.0


class Progress:
    """On a terminal it is one line that is rewritten; in a log, a line every ten seconds."""

    def __init__(self, is_quiet: bool = False) -> None:
        self.on_terminal = sys.stderr.isatty()
        self.due = math.inf if is_quiet else monotonic() + QUIET_SECONDS
        self.shown = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        if self.shown and self.on_terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    @property
    def is_due(self) -> bool:
        return monotonic() >= self.due

    def show(self, text: str) -> None:
        self.due = monotonic() + (0.2 if self.on_terminal else 10)
        self.shown = True
        print(f"\r{text}\x1b[K" if self.on_terminal else f"{text}\n", end="", file=sys.stderr, flush=True)

    def show_share(self, doing: str, share: float) -> None:
        if self.is_due:
            self.show(f"{doing}: {share:.0%}")
