import signal
import sys
import threading
from typing import Any

from django.conf import settings

from infrastructure.worker.loop import Loop
from infrastructure.worker.runner import declared_jobs
from telemetry.bus.pairing import PublishingCommand


class Command(PublishingCommand):
    help = "Runs the background work alone, such as deliveries. With REDIS_URL it is a Celery worker."

    def handle(self, **options: Any) -> None:
        if settings.REDIS_URL:
            from infrastructure.worker.tasks import make_app

            app = make_app(declared_jobs(), settings.REDIS_URL)
            worker = app.Worker(quiet=True, without_gossip=True, without_mingle=True, without_heartbeat=True)
            worker.start()
            sys.exit(worker.exitcode)
        stop = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *frame: stop.set())
        loop = Loop(declared_jobs())
        loop.start()
        stop.wait()
        loop.stop()
