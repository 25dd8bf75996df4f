from typing import Any

from telemetry.database import DatabaseCommand


class Command(DatabaseCommand):
    help = "Prints the stored rules as a rules file, without their secrets."

    def handle(self, *args: Any, **options: Any) -> None:
        from workbench.rules.exporting import export_rules

        self.stdout.write(export_rules(), ending="")
