import sys
from typing import Any

from infrastructure.database import DatabaseCommand


class Command(DatabaseCommand):
    help = "Prints the stored rules as a rules file, without their secrets."

    def handle(self, *args: Any, **options: Any) -> None:
        from workbench.rules.exporting import export_rules

        sys.stdout.buffer.write(export_rules().encode())  # a rules file is UTF-8, whatever the locale
