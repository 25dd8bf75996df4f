"""The cacher as a process: it stands by, works, and recovers from whatever stops a commit."""

import logging
import threading
from contextlib import suppress

from django.db import Error as DatabaseError
from django.db import InterfaceError, OperationalError, connection

from cacher.live.dead_letters import ADVICE
from cacher.live.lease import BEAT_EVERY
from cacher.live.loop import Cacher
from infrastructure.errors import InputError
from infrastructure.gc_tuning import expect_batches
from infrastructure.lease import LeaseLostError
from telemetry.bus.connection import get_bus
from telemetry.bus.contract import BusMismatchError, BusUnavailableError
from telemetry.bus.heartbeat import start_heartbeat
from telemetry.bus.pairing import claim_database

RULES_CHECKED_EVERY = 0.5
RETRY_AFTER = 1.0
BEAT_WHILE_STARTING = 0.2  # so that /readyz learns of the first commit soon

logger = logging.getLogger(__name__)


class CacherProcess:
    def __init__(self) -> None:
        self.stopping = threading.Event()
        self._cacher = Cacher()
        self._error = ""
        self._deposed = False

    def run(self) -> None:
        expect_batches()
        threading.Thread(target=self._beat, name="heartbeat", daemon=True).start()
        try:
            while not self.stopping.is_set():
                self._work()
                self.stopping.wait(RETRY_AFTER)
        except BusMismatchError as mismatch:
            self._error = (
                f"{mismatch} To go on from the start of what the bus holds now, "
                "run: tidegate message_cacher --new-bus"
            )
            self._cacher.lease.beat(0, self._error)
            raise InputError(self._error) from None
        except InputError as refusal:
            self._cacher.lease.beat(0, refusal.message)
            raise
        finally:
            self.stopping.set()
            with suppress(DatabaseError):
                self._cacher.close()

    def _work(self) -> None:
        self._cacher.read_up_to = 0
        try:
            with suppress(BusUnavailableError):  # the first step reports it
                claim_database(get_bus())
            if not self._cacher.start():
                self._report("Another message cacher is active; standing by.", logging.INFO)
                return
            self._deposed = False
            logger.info("The message cacher is active.")
            while not self.stopping.is_set():
                self._step()
        except LeaseLostError:
            logger.warning("Another message cacher has taken over.")
        except (OperationalError, InterfaceError) as error:
            self._report(f"Cannot commit, and will try again: {error}")
            connection.close()
        except (BusMismatchError, InputError):
            raise
        except Exception as error:
            self._report(f"Cannot commit, and will try again: {error!r}. {ADVICE}", with_traceback=True)
            connection.close()
        finally:
            self._cacher.stop()

    def _step(self) -> None:
        if self._deposed:
            raise LeaseLostError
        try:
            if get_bus().has_outside_producers:  # then Tidegate receives for as long as the broker does
                start_heartbeat()
            self._cacher.step(RULES_CHECKED_EVERY)
            self._error = ""
        except BusUnavailableError as error:
            self._report(f"Cannot read the bus, and will try again: {error}")
            self.stopping.wait(RETRY_AFTER)

    def _report(self, problem: str, level: int = logging.ERROR, with_traceback: bool = False) -> None:
        if problem != self._error:
            logger.log(level, problem, exc_info=with_traceback)
        self._error = problem

    def _beat(self) -> None:
        lease, pause = self._cacher.lease, BEAT_WHILE_STARTING
        while not self.stopping.wait(pause):
            try:
                if (fence := lease.fence) is not None:
                    read_up_to = self._cacher.read_up_to
                    is_holder = lease.beat(read_up_to, self._error)
                    self._deposed = not is_holder and fence == lease.fence
                    pause = BEAT_EVERY if read_up_to else BEAT_WHILE_STARTING
            except DatabaseError:
                connection.close()
