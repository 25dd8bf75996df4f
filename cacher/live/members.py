"""The cachers that are running. Each watches the others by its own clock, so their clocks need not agree."""

import os
import socket
import time
from typing import NamedTuple

from django.db import connection

from cacher.models import Member
from infrastructure.lease import Holder, has_died

BEAT_EVERY = 2.0
EXPIRES_AFTER = 8.0
FORGOTTEN_AFTER = 120.0
MAX_UNWATCHED = 5.0  # after that, the database may have been away for the others too
FOLDER = "cachers"


class _Seen(NamedTuple):
    beat: int | None
    since: float
    has_beaten: bool  # while it was watched, or else the row may be from long ago


class Members(Holder):
    """This process, and what it has seen of the others."""

    def __init__(self) -> None:
        super().__init__(FOLDER)
        self.label = f"{socket.gethostname()[:80]}:{os.getpid()}"
        self._seen: dict[str, _Seen] = {}
        self._watched_at = time.monotonic()

    def beat(self) -> None:
        if not Member.objects.filter(pk=self.name).update(beat=time.time_ns()):
            Member.objects.create(pk=self.name, beat=time.time_ns())

    def watch(self) -> None:
        beats, now = dict(Member.objects.exclude(pk=self.name).values_list()), time.monotonic()
        was_blind, self._watched_at, seen = now - self._watched_at > MAX_UNWATCHED, now, {}
        for name in beats.keys() | self._seen.keys():
            before = self._seen.get(name) or _Seen(beats.get(name), now, False)
            if beats.get(name) != before.beat:
                seen[name] = _Seen(beats.get(name), now, name in beats)
            elif now - before.since < FORGOTTEN_AFTER:
                seen[name] = before._replace(since=now) if was_blind else before
            else:
                Member.objects.filter(pk=name, beat=before.beat or 0).delete()
        self._seen = seen

    def alive(self) -> list[str]:
        beating = [name for name, seen in self._seen.copy().items() if seen.has_beaten]
        return [
            self.name,
            *(name for name in beating if not (self.is_lapsed(name) or has_died(FOLDER, name))),
        ]

    def is_lapsed(self, name: str) -> bool:
        now = time.monotonic()
        return now - self._seen.setdefault(name, _Seen(None, now, False)).since > EXPIRES_AFTER

    def name_transaction(self) -> None:
        """The first step of each that takes locks, so that `end_transactions_of` can find it."""
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute("SELECT set_config('application_name', %s, true)", [_session_name(self.name)])

    def end_lapsed_transactions(self) -> None:
        for name in filter(self.is_lapsed, list(self._seen)):
            end_transactions_of(name)

    def leave(self) -> None:
        try:
            Member.objects.filter(pk=self.name).delete()
        finally:
            self.close()


def end_transactions_of(name: str) -> None:
    """A cacher that froze in the middle of a commit would otherwise keep its locks."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                # A restored backup lists the cachers of its original, which may be at work on this server.
                "WHERE application_name = %s AND datname = current_database() AND pid <> pg_backend_pid()",
                [_session_name(name)],
            )


def _session_name(name: str) -> str:
    return f"tidegate cacher {name}"
