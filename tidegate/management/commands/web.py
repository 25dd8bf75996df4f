from argparse import ArgumentParser
from typing import Any

from django.conf import settings

from infrastructure.database import once_reachable
from telemetry.bus.pairing import PublishingCommand
from tidegate.processes import web_server


class Command(PublishingCommand):
    help = "Runs the web server alone."

    def add_arguments(self, parser: ArgumentParser) -> None:
        web_server.add_arguments(parser)

    def handle(self, *, workers: int, threads: int, **options: Any) -> None:
        from infrastructure.access.first_user import create_first_user

        web_server.check_address(settings.LISTEN_HOST, settings.LISTEN_PORT)
        once_reachable(create_first_user)
        web_server.serve(settings.LISTEN_HOST, settings.LISTEN_PORT, workers, threads)
