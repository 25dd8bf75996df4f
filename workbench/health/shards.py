"""Whether the message cacher is working: each shard's owner and lag."""

import time
from dataclasses import replace

from django.conf import settings
from django.db import connection

from cacher.live.members import FOLDER
from cacher.live.regrouping import load_plan
from cacher.models import Heartbeat, Member
from cacher.sharding.plan import EVENT_SHARD, FIRST_DEVICE_SHARD, Plan
from infrastructure.lease import has_died
from infrastructure.times import MINUTE, SECOND
from telemetry.bus.contract import MAIN_SHARD
from telemetry.models import Topic
from telemetry.topic_names import EVENTS_TOPIC
from workbench.health.finding import Finding, whole_seconds

CACHER_SILENCE = 15 * SECOND
MAX_LAG = 5 * MINUTE
MAX_NAMED = 5
_NOT_SPLIT = "The other cachers stand by until a topic is split, which needs its device_field and time_field."
_START = "Start `tidegate message_cacher`, or `tidegate up`. Messages wait on the bus meanwhile."


def check_cacher() -> Finding:
    heartbeats, now = list(Heartbeat.objects.order_by("pk")), time.time_ns()
    if len(heartbeats) < 2:
        alone = _finding(heartbeats[0] if heartbeats else Heartbeat(), now)
        is_shared = settings.PULSAR_URL and connection.vendor == "postgresql"
        several = is_shared and Member.objects.filter(beat__gt=now - CACHER_SILENCE).count() > 1
        return replace(alone, details=(_NOT_SPLIT,)) if several else alone
    plan, is_running = load_plan(), any(map(owner_of, heartbeats))
    found = {one: _shard_finding(one, now) if is_running else _finding(one, now) for one in heartbeats}
    details = tuple(
        f"shard {one.pk}, {owner_of(one) or 'no owner'}: {finding.text.rstrip('.')}. {_work_of(one.pk, plan)}"
        for one, finding in found.items()
    )
    worst = min(found, key=lambda one: (found[one].works, found[one].ok, one.read_up_to))
    text = found[worst].text if found[worst].ok else f"Shard {worst.pk}: {found[worst].text}"
    return replace(found[worst], text=text, details=details)


def owner_of(heartbeat: Heartbeat) -> str:
    """Its host and process, while it is alive."""
    is_recent = time.time_ns() - heartbeat.beat <= CACHER_SILENCE
    return (
        heartbeat.owner if heartbeat.holder and is_recent and not has_died(FOLDER, heartbeat.holder) else ""
    )


def _finding(heartbeat: Heartbeat, now: int) -> Finding:
    if not heartbeat.holder or has_died(FOLDER, heartbeat.holder):
        reason = f" The last one said: {heartbeat.error}" if heartbeat.error else ""
        return Finding(False, f"No message cacher is running.{reason}", _START)
    if now - heartbeat.beat > CACHER_SILENCE:
        return Finding(
            False, f"The message cacher was last seen {whole_seconds(now - heartbeat.beat)} ago.", _START
        )
    if heartbeat.error:
        return Finding(False, heartbeat.error, "Its log says more. It tries again by itself.")
    if not heartbeat.read_up_to:
        return Finding(False, "The message cacher is starting.", "Wait a moment.")
    lag = whole_seconds(now - heartbeat.read_up_to)
    if now - heartbeat.read_up_to > MAX_LAG:
        fix = "If the lag does not shrink, send fewer messages or, on a cluster, start more cachers."
        return Finding(False, f"The message cacher is {lag} behind.", fix)
    return Finding(True, f"{lag} behind")


def _shard_finding(heartbeat: Heartbeat, now: int) -> Finding:
    """Shards move in the ordinary course of things, which is no reason to restart anything."""
    is_settled = owner_of(heartbeat) and heartbeat.read_up_to
    if not is_settled and not heartbeat.error and now - heartbeat.beat <= CACHER_SILENCE:
        return Finding(
            False,
            "It is moving to a cacher.",
            "Wait a moment. Its messages wait on the bus.",
            is_warning=True,
        )
    return _finding(heartbeat, now)


def _work_of(shard: int, plan: Plan) -> str:
    if shard >= FIRST_DEVICE_SHARD:
        return f"It has 1/{plan.device_shards} of the devices."
    work = {
        "triggers": [key for key, (place, _) in plan.triggers.items() if place == shard],
        "streams": [name for name, (place, _) in plan.streams.items() if place == shard],
    }
    if shard == MAIN_SHARD:
        whole = Topic.objects.exclude(name__in=[*plan.split, *plan.of_events, EVENTS_TOPIC]).order_by(
            "-messages"
        )
        work["topics"] = list(whole.values_list("name", flat=True)[: MAX_NAMED + 1])
    named = [
        f"{kind} {', '.join(names[:MAX_NAMED])}{' and more' * (len(names) > MAX_NAMED)}"
        for kind, names in work.items()
        if names
    ]
    purpose = "It reads all events" if shard == EVENT_SHARD else "It has what is not split"
    return f"{purpose}: {'; '.join(named) or 'nothing'}."
