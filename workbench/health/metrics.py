"""Prometheus metrics. They are read from the database, so every web server gives the same ones."""

import time
from collections.abc import Iterator

from django.conf import settings
from django.db import Error as DatabaseError
from django.db.models import Count, Min, QuerySet
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from cacher.models import Heartbeat
from data_collection.models import Event, Trigger
from infrastructure.outbox.models import Delivery
from infrastructure.times import SECOND
from streams.models import Stream
from telemetry.bus.connection import get_bus
from telemetry.models import Topic
from workbench.health.finding import Finding
from workbench.health.shards import owner_of

# By column: the metric's name after `tidegate_`, and what it counts.
TOPIC_COUNTERS = {
    "messages": ("messages", "Messages accepted."),
    "late": ("late_messages", "Messages older than the newest of their topic and device."),
    "ahead": ("ahead_messages", "Messages dated more than five minutes ahead."),
    "rejected": ("rejected_messages", "Messages rejected."),
}
TRIGGER_COUNTERS = {
    "fired_count": ("trigger_firings", "Times fired."),
    "error_count": ("trigger_errors", "Evaluations that failed."),
    "unknown_count": ("trigger_unknowns", "Evaluations with an unknown result."),
}
STREAM_COUNTERS = {
    "points": ("stream_points", "Points taken in."),
    "rows": ("stream_rows", "Rows made."),
    "late_points": ("stream_late_points", "Points that came after their window had closed."),
}


class Metrics:
    def __init__(self, findings: dict[str, Finding]) -> None:
        self._findings = findings

    def collect(self) -> list[Metric]:
        up = GaugeMetricFamily("tidegate_up", "1 if the part is working.", labels=["part"])
        warning = GaugeMetricFamily("tidegate_warning", "1 if the part needs attention.", labels=["part"])
        for part, found in self._findings.items():
            up.add_metric([part], found.works)
            warning.add_metric([part], found.is_warning)
        try:
            return [up, warning, *_stored()]
        except DatabaseError:
            return [up, warning]


def _stored() -> Iterator[Metric]:
    if (lag := Heartbeat.lag()) is not None:
        yield GaugeMetricFamily(
            "tidegate_lag_seconds", "All that was received this long ago is committed.", lag / SECOND
        )
    yield from _shards()
    if not settings.PULSAR_URL:  # the broker has metrics of its own
        yield GaugeMetricFamily("tidegate_backlog_bytes", "Held in the embedded log.", get_bus().backlog())
    yield from _counters(Topic.objects.all(), "name", "topic", TOPIC_COUNTERS)
    yield from _counters(Trigger.objects.all(), "key", "trigger", TRIGGER_COUNTERS)
    yield from _counters(Stream.objects.all(), "name", "stream", STREAM_COUNTERS)
    yield GaugeMetricFamily(
        "tidegate_open_events", "Events that are open.", Event.objects.filter(is_open=True).count()
    )
    yield from _outbox()


def _shards() -> Iterator[Metric]:
    up = GaugeMetricFamily(
        "tidegate_shard_up", "1 if a cacher works on the shard.", labels=["shard", "owner"]
    )
    lag = GaugeMetricFamily(
        "tidegate_shard_lag_seconds", "As lag_seconds, of one shard.", labels=["shard", "owner"]
    )
    for heartbeat in Heartbeat.objects.order_by("pk"):
        labels = [str(heartbeat.pk), owner := owner_of(heartbeat)]
        up.add_metric(labels, bool(owner))
        if (behind := heartbeat.own_lag) is not None:
            lag.add_metric(labels, behind / SECOND)
    yield from (up, lag)


def _counters(rows: QuerySet, key: str, label: str, counters: dict[str, tuple[str, str]]) -> Iterator[Metric]:
    found = list(rows.values(key, *counters))
    for column, (name, meaning) in counters.items():
        family = CounterMetricFamily(f"tidegate_{name}", meaning, labels=[label])
        for row in found:
            family.add_metric([row[key]], row[column])
        yield family


def _outbox() -> Iterator[Metric]:
    pending = Delivery.objects.filter(state=Delivery.State.PENDING).aggregate(
        count=Count("id"), since=Min("queued")
    )
    waited = time.time() - pending["since"].timestamp() if pending["since"] else 0
    failed = Delivery.objects.filter(state=Delivery.State.FAILED).count()
    yield GaugeMetricFamily("tidegate_outbox_pending", "Deliveries that wait.", pending["count"])
    yield GaugeMetricFamily("tidegate_outbox_oldest_seconds", "How long the oldest has waited.", waited)
    yield GaugeMetricFamily("tidegate_outbox_failed", "Deliveries that were given up.", failed)
