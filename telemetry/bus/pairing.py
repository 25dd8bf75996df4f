"""A database is paired with one bus, which the cacher's position names. Nothing would read any other."""

import logging
import threading
import time
from contextlib import closing, suppress
from typing import Any

from django.apps import apps
from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection

from infrastructure.database import ServiceCommand, once_reachable
from infrastructure.errors import InputError
from telemetry.bus.connection import get_bus, open_bus
from telemetry.bus.contract import MAIN_SHARD, Bus, BusUnavailableError
from telemetry.bus.log import NAME_PREFIX, LogBus

CHECK_EVERY = 1.0  # seconds
_TO_MOVE = "If the bus was replaced on purpose, or is lost, run: tidegate message_cacher --new-bus"

logger = logging.getLogger(__name__)
mismatch = ""  # why this process must not publish


class WrongBusError(InputError):
    def __init__(self, theirs: str, ours: str, fix: str) -> None:
        self.problem = (
            f"This database takes its messages from {theirs}. What is sent to {ours} would be lost."
        )
        self.fix = f"{fix} {_TO_MOVE}"
        super().__init__(f"{self.problem} {self.fix}")


class PublishingCommand(ServiceCommand):
    """A service that takes or makes messages. It does not start on a bus that nothing would read."""

    def prepare(self) -> None:
        super().prepare()
        once_reachable(pair_with_bus)


def pair_with_bus() -> None:
    """For a process that is about to publish. It leaves nothing open, since a fork may follow."""
    # On a full disk publishes say what is wrong, and the process must run to make room.
    with suppress(BusUnavailableError), closing(open_bus()) as bus:
        claim_database(bus)
        check_pairing(bus)


def claim_database(bus: Bus) -> None:
    """Until a cacher has committed, the first data folder wins. A SQLite database lies in only one."""
    if isinstance(bus, LogBus) and connection.vendor != "sqlite":
        _lease().get_or_create(pk=MAIN_SHARD)
        _lease().filter(positions={}).update(positions=bus.start_positions())


def watch_pairing() -> None:
    """Keeps `mismatch` up to date, since `--new-bus` can move the database away from a running process."""

    def watch() -> None:
        global mismatch
        while True:
            time.sleep(CHECK_EVERY)
            try:
                check_pairing(get_bus())
                mismatch = ""
            except WrongBusError as error:
                if not mismatch:
                    logger.error("%s", error)
                mismatch = "The database has moved to another bus. `tidegate doctor` says more."
            except (DatabaseError, BusUnavailableError):
                connection.close()

    threading.Thread(target=watch, name="pairing", daemon=True).start()


def check_pairing(bus: Bus) -> None:
    """Raises WrongBusError."""
    key = next(iter(_lease().filter(pk=MAIN_SHARD).values_list("positions", flat=True).first() or ()), None)
    if key is None:
        return
    is_log = key.startswith(NAME_PREFIX)
    subscription = "" if is_log else key.split("/")[1]
    if isinstance(bus, LogBus):
        ours = f"the log in {settings.TIDEGATE_HOME}"
        if not is_log:
            raise WrongBusError("Pulsar", ours, "Set PULSAR_URL, as for the message cacher.")
        if key != bus.name:
            fix = "Without PULSAR_URL, every process needs the same TIDEGATE_HOME, on the same machine."
            raise WrongBusError("the log of another data folder", ours, fix)
    elif is_log:
        raise WrongBusError("the embedded log", "Pulsar", "Unset PULSAR_URL, as for the message cacher.")
    elif subscription != bus.broker.subscription:  # type: ignore[attr-defined]
        fix = "Set PULSAR_SUBSCRIPTION as for the message cacher."
        raise WrongBusError(f'the Pulsar subscription "{subscription}"', "any other", fix)


def _lease() -> Any:
    return apps.get_model("cacher", "Lease").objects  # by name, as that app lies above this one
