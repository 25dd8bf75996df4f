from typing import Any

from telemetry.database import DatabaseCommand


class Command(DatabaseCommand):
    help = "Adds a small simulated robot fleet with its rules, and starts it."

    def handle(self, **options: Any) -> None:
        from workbench.demo.fleet import robot_fleet

        robot_fleet().start()
        self.stderr.write('The generator "demo_robots" is started. The worker runs it.', style_func=str)
