"""The process that evaluates trials for a worker. A large or damaged log so holds up no delivery, and kills none."""

import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from contextlib import closing, suppress
from select import select

from django.conf import settings
from django.db import DatabaseError, InterfaceError, connection

from infrastructure.gc_tuning import expect_batches
from infrastructure.home import use_home
from infrastructure.lease import Holder, LeaseLostError, has_died
from workbench.trials.evaluating import Claim
from workbench.trials.live import LiveRuns

FOLDER = "evaluators"  # in TIDEGATE_HOME, since /tmp is often in memory
IDLE_SECONDS = 20.0
LOOK_EVERY = 0.5
GRACE_SECONDS = 5.0


class Evaluator:
    claim: Claim | None = None

    def run(self) -> None:
        os.nice(10)
        expect_batches()
        use_home(settings.TIDEGATE_HOME)
        signal.signal(signal.SIGTERM, _stop)
        threading.Thread(target=self._watch, daemon=True).start()
        with closing(Holder(FOLDER)) as holder:
            folder = settings.TIDEGATE_HOME / FOLDER
            for left in folder.glob("*.*"):
                if has_died(FOLDER, left.stem):
                    shutil.rmtree(left, ignore_errors=True)
                    (folder / left.stem).unlink(missing_ok=True)
            with tempfile.TemporaryDirectory(prefix=f"{holder.name}.", dir=folder) as tempfile.tempdir:
                self._work()

    def _work(self) -> None:
        busy_at, live = time.monotonic(), LiveRuns()
        while time.monotonic() < busy_at + IDLE_SECONDS:
            self.claim = Claim.next()
            if not self.claim:
                time.sleep(LOOK_EVERY)
                continue
            try:
                self.claim.evaluate(live)
            except SystemExit:
                self.claim.give_back()
                raise
            busy_at = time.monotonic()

    def _watch(self) -> None:
        """Keeps the claim, and ends the process when that is lost or the worker's pipe closes."""
        with suppress(LeaseLostError):
            while not select([sys.stdin], [], [], 1)[0]:
                try:
                    if claim := self.claim:
                        claim.keep()
                except (DatabaseError, InterfaceError):
                    connection.close()
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(GRACE_SECONDS)
        os._exit(0)


def _stop(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_IGN)
    sys.exit()
