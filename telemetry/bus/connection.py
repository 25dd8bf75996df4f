"""This process's connection to the bus."""

import os
import threading

from django.conf import settings
from django.db import connection

from infrastructure.errors import InputError
from telemetry.bus.contract import Bus
from telemetry.bus.log import LogBus

LOG_FILE = "log.sqlite3"

_lock = threading.Lock()
_open: dict[tuple[int, str], Bus] = {}  # by process too: a connection is of no use after a fork


def get_bus() -> Bus:
    key = (os.getpid(), settings.PULSAR_URL or str(settings.TIDEGATE_HOME))
    with _lock:
        if key not in _open:
            for unused in [other for other in _open if other[0] == key[0]]:
                _open.pop(unused).close()
            _open[key] = open_bus()
        return _open[key]


def open_bus() -> Bus:
    home = settings.TIDEGATE_HOME
    if connection.settings_dict["NAME"] == home / "test.sqlite3" and (home / "tidegate.sqlite3").exists():
        raise InputError(
            f"This test would send its messages to the real Tidegate in {home}. "
            "Give it a bus of its own, with settings.TIDEGATE_HOME = tmp_path."
        )
    if not settings.PULSAR_URL:
        return LogBus(settings.TIDEGATE_HOME / LOG_FILE)
    from telemetry.bus.pulsar import PulsarBus

    return PulsarBus()
