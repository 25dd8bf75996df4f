import os
from argparse import ArgumentParser
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import platformdirs

from infrastructure.commands import TidegateCommand
from infrastructure.errors import InputError
from telemetry.devices import MAX_DEVICE_LENGTH, device_name
from workbench.bridge.running import Bridge
from workbench.bridge.selection import Selection, Thinning
from workbench.bridge.source import FORMS, Source, parse_source
from workbench.bridge.spool import Spool
from workbench.bridge.uplink import Server


class Command(TidegateCommand):
    help = (
        "Sends a live robot's MAVLink or ROS messages to a Tidegate. They have the topics and fields of its logs, "
        "and are kept on disk while Tidegate is out of reach."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("source", metavar="SOURCE", help=FORMS)
        parser.add_argument("--url", required=True, help="of the Tidegate to send to")
        parser.add_argument("--token", help="TIDEGATE_TOKEN keeps it out of the process list")
        parser.add_argument("--device", default="", metavar="NAME", help="the robot (default: the token's)")
        parser.add_argument(
            "--topic",
            action="append",
            default=[],
            help="send this one and those below it; it can be repeated (default: those that rules read)",
        )
        parser.add_argument(
            "--max-rate",
            action="append",
            default=[],
            metavar="[TOPIC=]HZ",
            help="thin each topic, or this one, to so many messages a second; it can be repeated",
        )
        parser.add_argument(
            "--system", type=int, metavar="ID", help="the vehicle, on a MAVLink link with several"
        )
        parser.add_argument("--spool", type=Path, metavar="FILE", help="where messages wait")
        parser.add_argument(
            "--max-spool",
            type=int,
            default=500,
            metavar="MB",
            help="then the oldest are dropped (default: 500)",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        with suppress(KeyboardInterrupt, SystemExit):  # being stopped is how it ends
            bridge_for(options).run()


def bridge_for(options: dict[str, Any]) -> Bridge:
    source, device = replace(parse_source(options["source"]), system=options["system"]), options["device"]
    if source.system is not None and (source.kind == "ros" or not 0 < source.system < 256):
        raise InputError("--system is for MAVLink: the vehicle's system id, from 1 to 255.")
    if device and not device_name(device):
        raise InputError(f"--device is 1 to {MAX_DEVICE_LENGTH} printable characters.")
    if options["max_spool"] < 1:
        raise InputError("--max-spool is at least 1 MB.")
    selection, thinning = Selection(options["topic"]), Thinning(options["max_rate"])
    server = Server(options["url"], (options["token"] or os.getenv("TIDEGATE_TOKEN", "")).strip(), device)
    spool = Spool(options["spool"] or _usual_spool(source, device), options["max_spool"] << 20)
    return Bridge(source, server, spool, selection, thinning)


def _usual_spool(source: Source, device: str) -> Path:
    """Not by the address of either end, so that what waits is still sent after one is corrected."""
    name = "-".join(
        filter(None, (quote(device, safe="")[:200], "ros" if source.kind == "ros" else "mavlink"))
    )
    return platformdirs.user_state_path("tidegate-bridge") / f"{name}.spool"
