"""How much of what this process published is still to be read.

Only Pulsar's admin API knows a subscription's backlog, and Tidegate's role need not be an admin. So the
cacher notes in the database how far each shard has come, and each publisher counts its own bytes since then.
"""

import threading
import time
from collections import deque
from contextlib import suppress

from django.db import DatabaseError
from django.db.models import Min

from infrastructure.times import SECOND
from telemetry.bus.contract import MAIN_SHARD
from telemetry.bus.shards import READ_TO, read_to_name
from telemetry.models import Counter

PRECISION = SECOND // 5
MAX_MOMENTS = 10_000


class Backlog:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sent: deque[list[int]] = deque()  # a time, and the bytes sent in the moment that began then
        self._bytes = 0
        self._looked_at = 0
        self._noted: dict[int, int] = {}  # by shard

    def add(self, size: int, at: int) -> None:
        with self._lock:
            if not self._sent or at - self._sent[-1][0] > PRECISION:
                self._sent.append([at, 0])
            self._sent[-1][1] += size
            self._bytes += size
            if len(self._sent) > MAX_MOMENTS:
                _, oldest = self._sent.popleft()
                self._sent[0][1] += oldest

    def size(self) -> int:
        now = time.time_ns()
        if self._sent and abs(now - self._looked_at) > PRECISION:
            self._looked_at = now
            with suppress(DatabaseError):
                self._forget_until(
                    Counter.objects.filter(name__startswith=READ_TO).aggregate(to=Min("value"))["to"] or 0
                )
        return self._bytes

    def _forget_until(self, read_to: int) -> None:
        with self._lock:
            while self._sent and self._sent[0][0] <= read_to + PRECISION:
                self._bytes -= self._sent.popleft()[1]

    def note_read_to(self, shard: int, received: int) -> None:
        if abs(received - self._noted.get(shard, 0)) > PRECISION // 2:
            with suppress(DatabaseError):
                # Only `keep_read_to` makes the row of another shard, so that one that was removed stays away.
                if (
                    not Counter.objects.filter(name=read_to_name(shard)).update(value=received)
                    and shard == MAIN_SHARD
                ):
                    Counter.objects.get_or_create(name=READ_TO, defaults={"value": received})
                self._noted[shard] = received
