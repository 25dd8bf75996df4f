"""Proof, on the bus itself, that Tidegate can receive. A gap in it is an outage, not a silent fleet."""

import logging
import threading
import time

from infrastructure.times import SECOND
from telemetry.bus.connection import get_bus
from telemetry.bus.contract import BusUnavailableError, Entry

HEARTBEAT_EVERY = 2 * SECOND
FIRST = b"first"  # since the process started, or since it could not publish

logger = logging.getLogger(__name__)
_beating: list[threading.Thread] = []


def start_heartbeat() -> None:
    if any(thread.is_alive() for thread in _beating):
        return
    tried = threading.Event()
    _beating[:] = [threading.Thread(target=_beat, args=[tried], name="pulse", daemon=True)]
    _beating[0].start()
    tried.wait(1)  # so that the first heartbeat comes before the first message


def _beat(tried: threading.Event) -> None:
    body = FIRST
    while True:
        try:
            get_bus().publish([Entry("", body, "pulse")])
            body = b""
        except BusUnavailableError as error:
            if body != FIRST:
                logger.warning("Cannot receive: %s", error)
            body = FIRST
        tried.set()
        time.sleep(HEARTBEAT_EVERY / SECOND)
