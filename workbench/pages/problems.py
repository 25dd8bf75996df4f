"""What needs attention, each with the page that shows its cause."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from itertools import islice
from typing import Any

from django.db.models import Count, F, Max, Q, Value
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils import timezone

from cacher.models import Heartbeat
from data_collection.models import Event, Trigger
from data_collection.pitfalls import MAY_BE_PITFALL
from generators.models import LogEntry, Run, Status
from infrastructure.admin.links import page_url, topic_url
from infrastructure.errors import suggestion
from infrastructure.outbox.models import Delivery, Lane
from infrastructure.times import SECOND, format_duration
from streams.health import ailing_streams
from telemetry.history.catalog import fields_seen
from telemetry.history.field_types import has_field
from telemetry.models import RejectedMessage, Topic
from telemetry.models.topics import REJECTIONS_KEPT
from telemetry.topic_names import is_reserved
from workbench.backtest.text_table import counted
from workbench.charts.chart import Tone
from workbench.health.checks import examine, parts_in_use
from workbench.health.reading import Doubt, doubts, impossible_triggers
from workbench.health.shards import MAX_LAG
from workbench.pages.variables import variables_in_use

MAX_OF_A_KIND = 5
MORE = "There are more like that"
NOTABLE_LAG = 30 * SECOND
# A page that loads has a database, and trying a broker that is down takes long. The cacher reports that.
_NOT_TRIED = ("database", "bus", "messages")
_TROUBLE = {
    "late": ("late ", ""),
    "ahead": ("", " from the future"),
    "untimed": ("", " with no readable time"),
    "corrected": ("", " with a corrected time"),
    "uncomputed": ("", " on which a formula failed"),
}
_PAGES = {
    "mqtt": "admin:mqtt_broker_changelist",
    "devices": "devices-page",
    "events": "admin:data_collection_event_changelist",
}


@dataclass(frozen=True, slots=True)
class Problem:
    tone: Tone
    title: str
    detail: str
    url: str
    doubt: Doubt | None = None  # which one click settles


def problems_for(user: Any) -> list[Problem]:
    found = []
    for find, permission, listing in _SOURCES:
        if user.has_perm(permission):
            some = list(islice(find(), MAX_OF_A_KIND + 1))
            if len(some) > MAX_OF_A_KIND:
                some[-1] = Problem(some[-2].tone, MORE, "", reverse(listing))
            found += some
    return sorted(found, key=lambda problem: problem.tone != "bad")


def _parts() -> Iterator[Problem]:
    findings = examine(part for part in parts_in_use() if part not in _NOT_TRIED)
    for part, found in findings.items():
        if not found.ok:
            url = reverse(_PAGES.get(part, "system-page"))
            yield Problem("warn" if found.is_warning else "bad", found.text, found.fix, url)
    if findings["cacher"].ok and NOTABLE_LAG < (behind := Heartbeat.lag() or 0) <= MAX_LAG:
        title = f"The message cacher is {format_duration(behind // SECOND * SECOND)} behind."
        yield Problem(
            "warn", title, "Events come that much later, but nothing is lost.", reverse("system-page")
        )


def _triggers() -> Iterator[Problem]:
    ailing = ~Q(load_error="") | Q(error_count__gt=0) | Q(unknown_event_type_count__gt=0)
    for trigger in Trigger.objects.filter(ailing, is_active=True)[: MAX_OF_A_KIND + 1]:
        name, url = f'Trigger "{trigger.key}"', _change_url("data_collection_trigger", trigger.pk)
        if trigger.load_error:
            yield Problem("bad", f"{name} is not running", trigger.load_error, url)
        elif trigger.error_count:
            yield Problem(
                "bad", f"{name} had {counted(trigger.error_count, 'error')}", trigger.last_error, url
            )
        else:
            messages = counted(trigger.unknown_event_type_count, "message")
            yield Problem("warn", f"{name} got {messages} with an unknown event type", "", url)


def _unseen_variables() -> Iterator[Problem]:
    heard = dict(Topic.objects.filter(last_received__gt=0).values_list("pulsar_name", "name"))
    fields_of = cache(fields_seen)
    # One that has fired has had its values, even if history no longer holds them. Not so those of its Clear.
    uncleared = Q(pk__in=Event.objects.filter(is_open=True).values("trigger")) & ~Q(clear="")
    for source, (pk, key) in variables_in_use(
        Trigger.objects.filter(Q(fired_count=0) | uncleared, is_active=True)
    ):
        if is_reserved(source.topic):
            continue
        topic = heard.get(source.topic_key)
        if topic is None:
            reason = f"No message has arrived on {source.topic}.{suggestion(source.topic, heard.values())}"
        elif not has_field(fields := fields_of(topic), source.field):
            reason = f'No message on {topic} has "{source.field}".{suggestion(source.field, fields)}'
        else:
            continue
        title = f'Trigger "{key}" reads a variable that was never seen'
        yield Problem("warn", title, reason, _change_url("data_collection_trigger", pk))


def _rejections() -> Iterator[Problem]:
    recent = RejectedMessage.objects.filter(received__gte=timezone.now() - timedelta(days=1))
    by_topic = recent.values_list("topic").annotate(Count("id"), newest=Max("id")).order_by("-newest")
    is_cut_short = recent.count() >= REJECTIONS_KEPT
    for topic, count, newest in by_topic:
        if is_cut_short:  # only the topic has counted them all
            count = max([count, *Topic.objects.filter(name=topic).values_list("rejected", flat=True)])
        reason = recent.filter(id=newest).values_list("reason", flat=True).first() or ""
        url = page_url("admin:telemetry_rejectedmessage_changelist", topic=topic)
        yield Problem("bad", f"{counted(count, 'message')} rejected on {topic}", reason, url)


def _pitfalls() -> Iterator[Problem]:
    suspect = Q(condition__regex=MAY_BE_PITFALL) | Q(clear__regex=MAY_BE_PITFALL)
    for trigger in Trigger.with_parts().filter(suspect, is_active=True):
        for pitfall in trigger.pitfalls():
            url = _change_url("data_collection_trigger", trigger.pk)
            yield Problem("bad", f'Trigger "{trigger.key}" may fire wrongly', pitfall, url)
    for trigger, reason in impossible_triggers():
        url = _change_url("data_collection_trigger", trigger.pk)
        yield Problem("bad", f'Trigger "{trigger.key}" cannot fire', reason, url)


def _doubts() -> Iterator[Problem]:
    for doubt in doubts():
        yield Problem("bad", doubt.question, doubt.effect, topic_url(doubt.topic.name), doubt)


def _clocks() -> Iterator[Problem]:
    odd = Topic.objects.alias(count=sum(map(F, _TROUBLE), Value(0))).filter(count__gt=0)
    for topic in odd.order_by("-count"):
        for kind, (before, after) in _TROUBLE.items():
            if count := getattr(topic, kind):
                example = topic.examples.get(kind, {})
                who = f"The latest was from {example['device']}. " if example.get("device") else ""
                title = f"{counted(count, f'{before}message')}{after} on {topic.name}"
                yield Problem("warn", title, who + example.get("cause", ""), topic_url(topic.name))


def _deliveries() -> Iterator[Problem]:
    listing = "admin:outbox_delivery_changelist"
    failed = Delivery.objects.filter(state=Delivery.State.FAILED)
    if count := failed.count():
        reason = failed.order_by("-id").values_list("last_error", flat=True).first() or ""
        title = f"{count:,} deliver{pluralize(count, 'y,ies')} failed for good"
        yield Problem("bad", title, reason, page_url(listing, state__exact="failed"))
    for lane in Lane.objects.filter(failures__gt=0).order_by("-failures"):
        if waiting := Delivery.objects.filter(state=Delivery.State.PENDING, lane=lane.id).count():
            title = f"{waiting:,} deliver{pluralize(waiting, 'y waits,ies wait')} for {lane.destination}"
            yield Problem(
                "bad", title, lane.last_error, page_url(listing, state__exact="pending", lane=lane.id)
            )


def _streams() -> Iterator[Problem]:
    for stream, health in ailing_streams():
        url = _change_url("streams_stream", stream.pk)
        state = health.state if health.state == "had errors" else f"needs attention: {health.state}"
        yield Problem("bad", f'Stream "{stream.name}" {state}', health.problem, url)


def _generators() -> Iterator[Problem]:
    runs = Run.objects.filter(status__in=[Status.RUNNING, Status.PAUSED], generator__isnull=False)
    lately = timezone.now() - timedelta(hours=1)
    errors = LogEntry.objects.filter(level__iexact="error", time__gte=lately).order_by("-id")
    for run, pk, key, status, note in runs.values_list("id", "generator", "generator__key", "status", "note"):
        url = _change_url("generators_generator", pk)
        if note:
            yield Problem(
                "warn",
                f'Generator "{key}" is {"paused" if status == Status.PAUSED else "waiting"}',
                note,
                url,
            )
        elif error := errors.filter(run=run).values_list("message", flat=True).first():
            yield Problem("warn", f'Generator "{key}" had errors', error, url)


def _change_url(model: str, pk: object) -> str:
    return reverse(f"admin:{model}_change", args=[pk])


# Each with the permission to see it, and the page that lists all of its kind.
_SOURCES: list[tuple[Callable[[], Iterator[Problem]], str, str]] = [
    (_parts, "access.read_data", "system-page"),
    (_triggers, "data_collection.view_trigger", "admin:data_collection_trigger_changelist"),
    (_pitfalls, "data_collection.view_trigger", "admin:data_collection_trigger_changelist"),
    (_doubts, "telemetry.view_topic", "admin:telemetry_topic_changelist"),
    (_unseen_variables, "data_collection.view_trigger", "admin:data_collection_trigger_changelist"),
    (_deliveries, "outbox.view_delivery", "admin:outbox_delivery_changelist"),
    (_rejections, "telemetry.view_rejectedmessage", "admin:telemetry_rejectedmessage_changelist"),
    (_clocks, "telemetry.view_topic", "admin:telemetry_topic_changelist"),
    (_streams, "streams.view_stream", "admin:streams_stream_changelist"),
    (_generators, "generators.view_generator", "admin:generators_generator_changelist"),
]
