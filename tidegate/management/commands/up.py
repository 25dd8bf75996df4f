from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.db import connections

from infrastructure.commands import TidegateCommand
from infrastructure.database import once_reachable, prepare_database
from infrastructure.home import prepare_home
from telemetry.bus.pairing import pair_with_bus
from tidegate.demo.folder import refuse_own_data
from tidegate.processes import web_server
from tidegate.processes.folder_lock import lock_folder
from tidegate.processes.supervisor import Process, Supervisor


class Command(TidegateCommand):
    help = "Runs everything: the web server, the message cacher, the worker and MQTT. One that dies is restarted."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--demo", action="store_true", help="run a small robot fleet, in a data folder of its own"
        )
        web_server.add_arguments(parser)

    def handle(self, *, demo: bool, workers: int, threads: int, **options: Any) -> None:
        from infrastructure.access.first_user import create_first_user

        processes = [
            Process("web", (f"--workers={workers}", f"--threads={threads}")),
            Process("message_cacher"),
            Process("worker"),
            Process("mqtt"),
            Process("beat", wanted=bool(settings.REDIS_URL)),
            Process("demo", wanted=demo, may_finish=True),
        ]
        prepare_home(settings.TIDEGATE_HOME)
        with lock_folder(settings.TIDEGATE_HOME) as held_by_processes:
            web_server.check_address(settings.LISTEN_HOST, settings.LISTEN_PORT)
            once_reachable(prepare_database)
            once_reachable(pair_with_bus)
            if demo:
                once_reachable(refuse_own_data)
            once_reachable(create_first_user)
            connections.close_all()
            Supervisor(processes, held_by_processes).run()
