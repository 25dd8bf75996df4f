import signal
import sys
from argparse import ArgumentParser
from typing import Any

from infrastructure.database import ServiceCommand


class Command(ServiceCommand):
    help = (
        "Runs a message cacher. On Pulsar and PostgreSQL several share the work; otherwise others stand by."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--new-bus",
            action="store_true",
            help="forget the stored position, so that a replaced or wiped bus is read from its start; then exit",
        )
        parser.add_argument(
            "--reset-clock",
            action="store_true",
            help="after the machine's clock was wrongly ahead: end open events, forget all state; then exit",
        )
        parser.add_argument(
            "--set-aside",
            action="store_true",
            help="have a cacher that is stuck on a message go on without it; then exit",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        from cacher.live.dead_letters import ask_to_set_aside
        from cacher.live.lease import forget_positions
        from cacher.live.process import CacherProcess
        from cacher.live.wall_clock import reset_clock

        if options["new_bus"]:
            forget_positions()
            print("The message cacher will read the bus from the start of what it holds.", file=sys.stderr)
            return
        if options["reset_clock"]:
            reset_clock()
            print(
                "The arrival clock follows this machine's again, and triggers start afresh.", file=sys.stderr
            )
            return
        if options["set_aside"]:
            ask_to_set_aside()
            print("The message cacher will look for the message, and list it as rejected.", file=sys.stderr)
            return
        process = CacherProcess()
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: process.stopping.set())
        process.run()
