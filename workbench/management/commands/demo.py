import itertools
import logging
import time
from typing import Any

from django.core.management.base import CommandParser

from telemetry.database import DatabaseCommand

logger = logging.getLogger(__name__)


class Command(DatabaseCommand):
    help = "Adds a small robot fleet with its rules, and feeds it simulated messages until stopped."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--no-feed", action="store_true", help="add the fleet and its rules, then stop")

    def handle(self, *, no_feed: bool, **options: Any) -> None:
        from django.db import connections

        from telemetry.bus.contract import BusUnavailableError
        from telemetry.bus.intake import publish
        from telemetry.messages import Origin
        from workbench.demo.fleet import robot_fleet
        from workbench.demo.robots import ROBOTS, STATUS, statuses

        robot_fleet()
        if no_feed:
            return
        connections.close_all()
        logger.info("%d simulated robots are publishing on %s.", len(ROBOTS), STATUS)
        for second in itertools.count():
            try:
                publish(STATUS, statuses(second, time.time_ns()), origin=Origin("demo", version=1, run=0))
            except BusUnavailableError as outage:
                logger.warning("The demo skips a second: %s", outage)
            time.sleep(1)
