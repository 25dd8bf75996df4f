"""The base of every `tidegate` command."""

import signal
import sys
from typing import Any

from django.core.management.base import BaseCommand

from infrastructure.errors import InputError

CLEAN_UP_SECONDS = 30
_TERMINATING = (signal.SIGTERM, signal.SIGHUP)


class TidegateCommand(BaseCommand):
    """A user's mistake gives one message and exit status 2, with no traceback."""

    requires_system_checks = []  # they import every URL and admin page, which makes each start slow
    suppressed_base_arguments = {  # they still work, but are left out of --help
        *("--version", "--verbosity", "--settings", "--pythonpath"),
        *("--traceback", "--no-color", "--force-color"),
    }

    def run_from_argv(self, argv: list[str]) -> Any:
        for number in _TERMINATING:
            if signal.getsignal(number) == signal.SIG_DFL:  # nohup has it ignored
                signal.signal(number, _exit_cleanly)
        try:
            super().run_from_argv(argv)
        except InputError as mistake:
            print(mistake, file=sys.stderr)
            sys.exit(2)


def _exit_cleanly(number: int, frame: object) -> None:
    """The signal's own way skips every `with` and `finally`, and so leaves temporary files behind."""
    for each in _TERMINATING:
        signal.signal(each, lambda *_: None)  # a terminal that closes sends more than one
    signal.alarm(CLEAN_UP_SECONDS)  # ends it even if a pipe that nobody reads holds it up
    sys.exit(128 + number)
