"""`tidegate mqtt`: keeps a receiver running for each active broker that no other process holds."""

import logging
import threading
import time
from contextlib import suppress
from typing import Any

from django.db import Error as DatabaseError
from django.db import connection

from gateways.mqtt.health import earlier_twins, sessions
from gateways.mqtt.holding import Holding, SessionHolder
from gateways.mqtt.inbox import DEVICE_FIELD
from gateways.mqtt.models import Session
from gateways.mqtt.outages import mark_outage
from infrastructure.errors import InputError
from telemetry.models import Topic

LOOK_EVERY = 1.0
STOP_SECONDS = 3.0

logger = logging.getLogger(__name__)


class MqttProcess:
    def __init__(self) -> None:
        self._holder = SessionHolder("mqtt")
        self._held: dict[int, Holding] = {}
        self._is_stopping = False
        self._changed = threading.Event()

    def run(self) -> None:
        complaint = ""
        try:
            while not self._is_stopping:
                self._changed.clear()
                try:
                    self.step()
                    complaint = ""
                except DatabaseError as error:
                    if str(error) != complaint:
                        logger.error("Cannot reach the database, and will try again: %s", error)
                    complaint = str(error)
                    connection.close()
                self._changed.wait(LOOK_EVERY)
        finally:
            with suppress(DatabaseError):
                self.close()

    def request_stop(self, *signal: object) -> None:
        self._is_stopping = True  # a signal handler must take no lock, so it sets no event

    def step(self) -> None:
        if not self._held and not Session.objects.exists():
            return
        found = {session.pk: session for session in sessions()}
        unusual = Topic.objects.exclude(device_field__in=["", DEVICE_FIELD])
        device_fields = dict(unusual.values_list("name", "device_field"))
        for session_id in self._held.keys() - found.keys():
            self._held.pop(session_id).receiver.stopping.set()
        for session in found.values():
            try:
                self._tend(session, device_fields, earlier_twins(session, found.values()))
            except InputError as mistake:
                self._holder.renew(session.pk, problem=str(mistake))
        for session in sessions().filter(holder__in=[self._holder.name, ""]):
            mark_outage(session)

    def close(self) -> None:
        deadline = time.monotonic() + STOP_SECONDS
        for holding in self._held.values():
            holding.receiver.stopping.set()
        try:
            for session in sessions().filter(holder=self._holder.name):
                if session.pk in self._held:
                    self._finish(self._held[session.pk], session, deadline - time.monotonic())
                self._holder.release(session.pk)
            for session in sessions().filter(holder=""):
                mark_outage(session)
        finally:
            self._holder.close()

    def _tend(self, session: Any, device_fields: dict[str, str], twins: list[Any]) -> None:
        is_wanted = session.broker is not None and session.broker.is_active
        if holding := self._held.get(session.pk):
            receiver = holding.receiver
            is_current = is_wanted and session.broker.to_access(session.name) == receiver.access
            is_ours = session.holder == self._holder.name
            if is_ours and is_current and not receiver.stopping.is_set():
                holding.follow(session, device_fields, twins)
                return
            receiver.stopping.set()
            if receiver.is_alive():  # it may be waiting for a host that does not answer
                self._holder.renew(session.pk)
                return
            if is_ours:
                holding.store_findings(session)
                session.refresh_from_db(fields=["opened", "opened_as", "losses"])
            del self._held[session.pk]
        if not is_wanted:
            if session.holder == self._holder.name:
                self._holder.release(session.pk)
        elif self._holder.take(session):
            self._held[session.pk] = Holding(session, self._holder, self._changed.set)
            self._held[session.pk].follow(session, device_fields, twins)

    @staticmethod
    def _finish(holding: Holding, session: Any, wait: float) -> None:
        if holding.receiver.is_alive():
            holding.receiver.join(max(wait, 0))
        holding.store_findings(session)
