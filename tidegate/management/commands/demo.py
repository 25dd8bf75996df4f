import shlex
from typing import Any

from django.conf import settings

from infrastructure.database import DatabaseCommand
from tidegate.demo.folder import GENERATOR, refuse_own_data


class Command(DatabaseCommand):
    help = (
        "Adds a small simulated robot fleet with its rules, and starts it. It has a data folder of its own."
    )

    def handle(self, **options: Any) -> None:
        from tidegate.demo.fleet import robot_fleet

        refuse_own_data()
        robot_fleet().start()
        self.stderr.write(
            f'The generator "{GENERATOR}" is started. The worker runs it.\n'
            f"For other commands on the demo's data, set TIDEGATE_HOME={shlex.quote(str(settings.TIDEGATE_HOME))}",
            style_func=str,
        )
