import os
import sys
from argparse import ArgumentParser
from importlib import import_module
from typing import Any

from django.conf import settings
from django.db import connection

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
        from gateways.mqtt.models import Broker
        from infrastructure.access.first_user import create_first_user

        processes = [
            Process("web", (f"--workers={workers}", f"--threads={threads}")),
            Process("message_cacher"),
            Process("worker"),
            Process("mqtt", is_wanted=False, has_work=Broker.objects.filter(is_active=True).exists),
            Process("beat", is_wanted=bool(settings.REDIS_URL)),
            Process("demo", is_wanted=demo, may_finish=True),
        ]
        prepare_home(settings.TIDEGATE_HOME)
        with lock_folder(settings.TIDEGATE_HOME):
            web_server.check_address(settings.LISTEN_HOST, settings.LISTEN_PORT)
            once_reachable(prepare_database)
            once_reachable(pair_with_bus)
            if demo:
                once_reachable(refuse_own_data)
            once_reachable(create_first_user)
            _load_shared_modules()
            Supervisor(processes).run()


def _load_shared_modules() -> None:
    """What most processes need is loaded once, before they are forked. What libraries only try is left out."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start a thread for each core
    for unused in ("httpx._main", *(["psycopg"] if connection.vendor == "sqlite" else [])):
        sys.modules.setdefault(unused, None)  # type: ignore[arg-type]
    import_module("cacher.live.process")
