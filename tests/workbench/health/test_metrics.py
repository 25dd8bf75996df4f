import time

from prometheus_client.parser import text_string_to_metric_families

from cacher.models import Heartbeat
from data_collection.factories import factories
from data_collection.models import Trigger
from infrastructure.outbox.models import Delivery
from infrastructure.outbox.queue import enqueue
from infrastructure.times import SECOND
from telemetry.models import Topic


def test_metrics_need_a_token_that_may_read(client, api_with, heartbeat):
    assert client.get("/metrics").status_code == 401
    assert api_with("publish").get("/metrics").status_code == 403


def test_metrics_show_lag_counts_errors_and_the_outbox(api_with, heartbeat):
    name = '/a "quoted" \\ topic'
    Topic.objects.create(name=name)
    Topic.objects.update(messages=40, late=3, rejected=2)
    key = factories.TriggerFactory().key
    Trigger.objects.update(error_count=5)
    Heartbeat.objects.update(read_up_to=time.time_ns() - 100 * SECOND)
    states = ["pending", "pending", "failed", "delivered"]
    enqueue(Delivery(kind="webhook", destination="http://localhost/", payload={}, state=s) for s in states)

    text = api_with("read").get("/metrics").content.decode()

    families = text_string_to_metric_families(text)
    found = {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}
    expected = {
        ("tidegate_up", "cacher"): 1,
        ("tidegate_messages_total", name): 40,
        ("tidegate_late_messages_total", name): 3,
        ("tidegate_rejected_messages_total", name): 2,
        ("tidegate_trigger_errors_total", key): 5,
        ("tidegate_outbox_pending",): 2,
        ("tidegate_outbox_failed",): 1,
    }
    assert {metric: found[metric] for metric in expected} == expected
    assert 100 <= found["tidegate_lag_seconds",] < 200
