"""Keeps the outage marks on the bus in line with the sessions.

The process that holds a session does so for it, and the worker for those that nobody holds. Each compares what
is marked with what should be, so a crash at any point leaves no mark open.
"""

import time
from contextlib import suppress
from typing import Any

from django.db.models import F, Q

from gateways.mqtt.entries import outage_source
from gateways.mqtt.health import sessions
from gateways.mqtt.models import LAPSED, Session
from gateways.mqtt.subscription import topic_patterns
from telemetry.bus.connection import get_bus
from telemetry.bus.contract import BusUnavailableError
from telemetry.bus.intake import outage_entry
from telemetry.messages import OutageMark


def mark_unheld_sessions() -> None:
    for session in sessions().filter(LAPSED | Q(holder="")):
        mark_outage(session)


def mark_outage(session: Any) -> None:
    """`session` is one of `sessions()`."""
    row, topics = Session.objects.filter(pk=session.pk), _topics_cut_off(session)
    if topics == session.marked:
        if session.broker is None:
            row.filter(turn=session.turn).delete()
        return
    if not row.filter(turn=session.turn).update(marked=None, turn=session.turn + 1):
        return
    now, source = time.time_ns(), outage_source(session.name)
    marks = [OutageMark(now, source, ended=True)] if session.marked != [] else []
    marks += [OutageMark(now, source, topics=tuple(topics))] if topics else []
    with suppress(BusUnavailableError):  # it stays in doubt, and is marked next time
        get_bus().publish(list(map(outage_entry, marks)))  # past intake, which a long backlog closes
        if not row.filter(turn=session.turn + 1).update(marked=topics):
            row.update(marked=None, turn=F("turn") + 1)  # another marked it too, before or after this


def _topics_cut_off(session: Any) -> list[str]:
    if session.broker is None or not session.broker.is_active:
        return []
    is_away = session.is_lapsed or session.problem
    return topic_patterns(
        rule for rule in session.broker.to_rules() if is_away or rule.mqtt_filter in session.refused
    )
