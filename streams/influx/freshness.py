"""InfluxDB's clients expect a query to see what they have just written, but a write only reaches the bus.

So each write leaves its time on a file that the web processes share, and a query lets history catch up.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from django.conf import settings

from infrastructure.times import SECOND
from telemetry.bus.shards import all_committed_to
from telemetry.history.replay import newest_received

MAX_WAIT = 2 * SECOND  # from the write, so that a cacher that is down does not slow every query
_PAUSE = 0.005  # seconds


def note_write(began: int) -> None:
    with suppress(OSError), _marker().open("ab") as marker:  # the points are durable, whatever happens here
        os.utime(marker.fileno(), ns=(began, began))


def wait_for_writes() -> None:
    try:
        written = min(_marker().stat().st_mtime_ns, time.time_ns())
    except OSError:
        return
    while time.time_ns() < written + MAX_WAIT and (
        newest_received() < written or all_committed_to() < written
    ):
        time.sleep(_PAUSE)


def _marker() -> Path:
    return settings.TIDEGATE_HOME / "last-write"
