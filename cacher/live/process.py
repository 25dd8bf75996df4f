"""The cacher as a process: it takes its part of the shards, works, and recovers from whatever stops a commit."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import InterfaceError, OperationalError, connection

from cacher.live.dead_letters import ADVICE
from cacher.live.loop import Cacher
from cacher.live.members import BEAT_EVERY, Members
from cacher.models import Lease
from cacher.sharding.plan import FIRST_DEVICE_SHARD
from infrastructure.errors import InputError
from infrastructure.gc_tuning import expect_batches
from infrastructure.lease import LeaseLostError
from telemetry.bus.connection import get_bus
from telemetry.bus.contract import MAIN_SHARD, BusMismatchError, BusUnavailableError
from telemetry.bus.heartbeat import start_heartbeat
from telemetry.bus.pairing import claim_database

# In seconds.
RULES_CHECKED_EVERY = 0.5
SHARDS_CHECKED_EVERY = 0.5
WAIT_WITH_SEVERAL = 0.1  # on the first of this cacher's shards, while the others' timers wait
RETRY_AFTER = 1.0
BEAT_WHILE_STARTING = 0.2  # so that /readyz learns of the first commit soon
GROWS_AFTER = 3.0  # so that cachers that start together cause one pause
SHRINKS_AFTER = 60.0  # so that one that restarts causes none
MAX_DEVICE_SHARDS = 64
TO_GO_ON = "To go on from the start of what the bus holds now, run: tidegate message_cacher --new-bus"

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class _Shard:
    cacher: Cacher
    is_started: bool = False
    is_deposed: bool = False
    error: str = ""
    retry_at: float = 0.0


class CacherProcess:
    def __init__(self) -> None:
        self.stopping = threading.Event()
        self._members = Members()
        self._shards: dict[int, _Shard] = {}
        self._idle = _Shard(Cacher(MAIN_SHARD, self._members))  # has the errors that are no shard's
        self._checked_at = 0.0
        self._alive = (1, time.monotonic())  # how many cachers, and since when

    def run(self) -> None:
        expect_batches()
        threading.Thread(target=self._beat, name="heartbeat", daemon=True).start()
        try:
            is_busy = False
            while not self.stopping.is_set():
                if time.monotonic() >= max(self._checked_at + SHARDS_CHECKED_EVERY, self._idle.retry_at):
                    with self._recovering(self._idle):
                        self._take_shards()
                is_busy = self._step_all(is_busy)
        except BusMismatchError as mismatch:
            error = f"{mismatch} {TO_GO_ON}"
            self._say_last(error)
            raise InputError(error) from None
        except InputError as refusal:
            self._say_last(refusal.message)
            raise
        finally:
            self.stopping.set()
            for shard in self._shards.values():
                with suppress(DatabaseError):
                    shard.cacher.close()
            with suppress(DatabaseError):
                self._members.leave()

    def _step_all(self, was_busy: bool) -> bool:
        """Returns whether any shard had work."""
        ready = [shard for shard in self._shards.values() if time.monotonic() >= shard.retry_at]
        wait = (
            0 if was_busy and len(ready) > 1 else WAIT_WITH_SEVERAL if len(ready) > 1 else RULES_CHECKED_EVERY
        )
        is_busy = False
        for shard in ready:
            with self._recovering(shard):
                is_busy |= self._step(shard, wait if shard is ready[0] else 0)
        if not ready:
            self.stopping.wait(WAIT_WITH_SEVERAL)
        return is_busy

    def _step(self, shard: _Shard, wait: float) -> bool:
        cacher = shard.cacher
        if not shard.is_started:
            cacher.read_up_to, shard.is_deposed = 0, False
            if not cacher.start():
                del self._shards[cacher.lease.shard]
                return False
            shard.is_started, self._idle.error = True, ""
            if cacher.share.is_alone:
                logger.info("The message cacher is active.")
            else:
                logger.info("This cacher works on shard %d.", cacher.lease.shard)
        if shard.is_deposed:
            raise LeaseLostError
        if get_bus().has_outside_producers:  # then Tidegate receives for as long as the broker does
            start_heartbeat()
        is_busy, shard.error = cacher.step(wait), ""
        return is_busy

    def _take_shards(self) -> None:
        """A device shard goes to a cacher that has the fewest. The others weigh little, and go to whoever asks."""
        members, self._checked_at = self._members, time.monotonic()
        main = self._shards.get(MAIN_SHARD)
        if main and main.is_started and main.cacher.share.is_alone and not _may_split():
            return
        if not self._shards:
            with suppress(BusUnavailableError):  # the first step reports it
                claim_database(get_bus())
        members.watch()
        holders = dict(Lease.objects.order_by("pk").values_list("pk", "holder")) or {MAIN_SHARD: ""}
        alive = members.alive()
        loads = Counter(holder for number, holder in holders.items() if number >= FIRST_DEVICE_SHARD)
        for number, holder in holders.items():
            is_own, is_spare = holder == members.name, number >= FIRST_DEVICE_SHARD
            fewest = min(loads[name] for name in alive)
            if number in self._shards:
                if is_own and is_spare and loads[members.name] > fewest + 1:
                    self._shards.pop(number).cacher.close()
                    loads[members.name] -= 1
                    break  # one at a time, since the others need a moment to take it
            elif is_own or (
                members.may_replace(holder, bool(holder) and members.is_lapsed(holder))
                and (not is_spare or loads[members.name] == fewest)
            ):
                self._shards[number] = _Shard(Cacher(number, members))
                loads[members.name] += is_spare and not is_own
        self._shards = dict(
            sorted(self._shards.items(), reverse=True)
        )  # the first waits, so it must read the bus
        if not self._shards:
            self._report(self._idle, "Another message cacher is active; standing by.", logging.INFO)
        if main and main.is_started:
            with self._recovering(main):
                main.cacher.review(self._device_shards(len(alive), main.cacher.share.plan.device_shards))

    def _device_shards(self, alive: int, so_far: int) -> int:
        """One for each cacher, once their number has stood for a while."""
        if not _may_split():
            return 0
        if alive != self._alive[0]:
            self._alive = (alive, time.monotonic())
        wanted = min(alive, MAX_DEVICE_SHARDS) if alive > 1 else 0
        has_stood = time.monotonic() - self._alive[1] >= (GROWS_AFTER if wanted > so_far else SHRINKS_AFTER)
        return wanted if has_stood else so_far

    @contextmanager
    def _recovering(self, shard: _Shard) -> Iterator[None]:
        try:
            yield
            return
        except BusUnavailableError as error:
            self._report(shard, f"Cannot read the bus, and will try again: {error}")
            shard.retry_at = time.monotonic() + RETRY_AFTER
            return
        except LeaseLostError:
            logger.info("Shard %d has a new plan or another cacher.", shard.cacher.lease.shard)
            self._shards.pop(shard.cacher.lease.shard, None)
            self._checked_at = 0.0
        except (OperationalError, InterfaceError) as error:
            self._report(shard, f"Cannot commit, and will try again: {error}")
            connection.close()
        except (BusMismatchError, InputError):
            raise
        except Exception as error:
            self._report(
                shard, f"Cannot commit, and will try again: {error!r}. {ADVICE}", with_traceback=True
            )
            connection.close()
        shard.is_started, shard.retry_at = False, time.monotonic() + RETRY_AFTER
        shard.cacher.stop()

    @staticmethod
    def _report(
        shard: _Shard, problem: str, level: int = logging.ERROR, with_traceback: bool = False
    ) -> None:
        if problem != shard.error:
            logger.log(level, problem, exc_info=with_traceback)
        shard.error = problem

    def _say_last(self, error: str) -> None:
        for shard in self._shards.values():
            shard.error = error
            shard.cacher.lease.beat(0, error)

    def _beat(self) -> None:
        pause = BEAT_WHILE_STARTING
        while not self.stopping.wait(pause):
            shards = self._shards.copy().values()
            is_starting = any(not (shard.cacher.read_up_to or shard.error) for shard in shards)
            pause = BEAT_WHILE_STARTING if is_starting or not (shards or self._idle.error) else BEAT_EVERY
            try:
                self._members.beat()
                if (
                    _may_split()
                ):  # here, since this cacher's own commits may be waiting for a frozen one's locks
                    self._members.watch()
                    self._members.end_lapsed_transactions()
                for shard in shards:
                    if (fence := (lease := shard.cacher.lease).fence) is not None:
                        is_holder = lease.beat(shard.cacher.read_up_to, shard.error)
                        shard.is_deposed = not is_holder and fence == lease.fence
            except DatabaseError:
                connection.close()


def _may_split() -> bool:
    return bool(settings.PULSAR_URL) and connection.vendor == "postgresql"
