"""The base of every `tidegate` command."""

import sys
from typing import Any

from django.core.management.base import BaseCommand

from telemetry.errors import InputError


class TidegateCommand(BaseCommand):
    """A user's mistake gives one message and exit status 2, with no traceback."""

    requires_system_checks = []  # they import every URL and admin page, which makes each start slow
    suppressed_base_arguments = {  # they still work, but are left out of --help
        *("--version", "--verbosity", "--settings", "--pythonpath"),
        *("--traceback", "--no-color", "--force-color"),
    }

    def run_from_argv(self, argv: list[str]) -> Any:
        try:
            super().run_from_argv(argv)
        except InputError as mistake:
            print(mistake, file=sys.stderr)
            sys.exit(2)
