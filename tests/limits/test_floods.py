from datetime import timedelta

import pytest
from django.utils import timezone

from cacher import topics
from data_collection.models import Event
from telemetry.bus.intake import publish
from telemetry.models import LastValues, RejectedMessage, Topic
from tests.cacher.test_live import make_trigger, restart
from workbench.health import room
from workbench.health.checks import examine


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(topics, "MOST_TOPICS", 10)
    monkeypatch.setattr(topics, "MOST_DEVICES", 10)
    monkeypatch.setattr(topics, "MOST_DEVICES_IN_ALL", 15)
    monkeypatch.setattr(room, "STORM_EVENTS", 100)


def send(cacher, topic, devices, **values):
    publish(topic, [{"device": f"d{n}", "robot": "r1", **values} for n in devices])
    cacher.step()


def warning(part):
    finding = examine([part])[part]
    return finding.text if finding.is_warning else None


def test_a_flood_of_devices_is_warned_of_and_ends_when_the_field_is_corrected(heartbeat, cacher, client):
    make_trigger()
    send(cacher, "/m", range(7))
    assert not warning("devices")
    send(cacher, "/m", range(8))
    assert warning("devices") == "There are 8 devices on /m. The limit is 10."

    send(cacher, "/m", range(30))
    send(cacher, "/m", [0], t=95)
    assert "are rejected" in warning("devices")
    assert (Topic.objects.get().rejected, Event.objects.get().device) == (20, "d0")
    assert client.get("/readyz").json()["warnings"] == ["devices"]

    topic = Topic.objects.get()
    topic.device_field = "robot"
    topic.save()
    send(cacher, "/m", range(30))
    assert not warning("devices") and Topic.objects.get().rejected == 20


def test_the_limit_on_all_devices_outlasts_a_restart_and_lifts_when_there_is_room(cacher):
    send(cacher, "/a", range(10))
    restart(cacher)
    send(cacher, "/b", range(9))
    assert LastValues.objects.count() == 15
    assert [("in all" in row.reason) for row in RejectedMessage.objects.all()] == [True] * 4

    Topic.objects.get(name="/a").delete()
    send(cacher, "/b", range(9))
    assert LastValues.objects.count() == 9


def test_a_flood_of_topics_is_rejected_and_warned_of(cacher):
    for number in range(12):
        publish(f"/t{number}", {})
    cacher.step()
    assert Topic.objects.count() + RejectedMessage.objects.count() == 12
    assert warning("devices") == "There are 10 topics. Messages of new ones are rejected."


def test_a_storm_of_events_is_kept_whole_and_named_until_it_ends(cacher):
    make_trigger()
    send(cacher, "/m", [0] * 99, t=95)
    assert not warning("events")
    send(cacher, "/m", [0] * 51, t=95)
    assert Event.objects.count() == 150 and '"hot" made 100' in warning("events")
    Event.objects.update(received_datetime=timezone.now() - timedelta(hours=1))
    assert not warning("events")
