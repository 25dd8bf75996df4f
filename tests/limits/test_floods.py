import re
from datetime import timedelta

import pytest
from django.utils import timezone

from data_collection.firing import limits as quotas
from data_collection.models import Event
from gateways import limits
from telemetry import capacity
from telemetry.bus.intake import publish
from telemetry.models import Device, LastValues, RejectedMessage, Topic
from tests.cacher.test_live import make_trigger, restart
from workbench.health import capacity as checks
from workbench.health.checks import examine


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(capacity, "MAX_TOPICS", 10)
    monkeypatch.setattr(capacity, "MAX_DEVICES", 10)
    monkeypatch.setattr(capacity, "MAX_DEVICES_IN_ALL", 15)
    monkeypatch.setattr(checks, "STORM_EVENTS", 100)
    monkeypatch.setattr(limits, "TRUSTED_SECONDS", -1)
    monkeypatch.setattr(limits, "_census", (0, None))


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
    assert "are refused" in warning("devices")
    assert (Topic.objects.get().rejected, Event.objects.get().device) == (20, "d0")
    assert client.get("/readyz").json()["warnings"] == ["devices"]

    topic = Topic.objects.get()
    topic.device_field = "robot"
    topic.save()
    send(cacher, "/m", range(30))
    assert not warning("devices") and Topic.objects.get().rejected == 20


def test_new_devices_are_pushed_back_while_known_ones_go_on(cacher, api):
    def post(*devices, topic="m"):
        return api.post(f"/api/publish/{topic}", [{"device": f"d{n}"} for n in devices], format="json")

    Device.objects.create(name="d77", retired=True)
    send(cacher, "/m", range(10))
    refused = post(10, 11)
    assert (refused.status_code, refused["Retry-After"]) == (429, "60")
    assert "10 devices already" in refused.json()["detail"]
    assert post(0, 77).json() == post(10, 11, topic="other").json() == {"accepted": 2}
    mixed = post(0, 10, 1)
    assert (mixed.status_code, mixed.json()["accepted"], mixed.json()["rejected"]) == (202, 2, [1])
    cacher.step()
    assert Topic.objects.values_list("messages", "rejected").get(name="/m") == (14, 2)  # one is the 429

    Device.objects.create(name="d9", retired=True)
    cacher.step()
    assert post(10).json() == {"accepted": 1}


def test_points_of_new_series_are_a_partial_write(cacher, api):
    def write(hosts):
        lines = "\n".join(f"cpu,host=h{n} v=1" for n in hosts)
        return api.post("/write?db=d", lines, content_type="text/plain")

    assert write(range(10)).status_code == 204
    cacher.step()
    answer = write([0, 10, 1])
    assert answer.status_code == 400
    assert re.fullmatch(r"partial write: .*10 devices already.*\(line 2\) dropped=1", answer.json()["error"])
    cacher.step()
    assert Topic.objects.values_list("messages", "rejected").get() == (12, 1)


def test_the_limit_on_all_devices_outlasts_a_restart_and_lifts_when_there_is_room(cacher):
    send(cacher, "/a", range(10))
    restart(cacher)
    send(cacher, "/b", range(9))
    assert LastValues.objects.count() == 15
    assert [("in all" in row.reason) for row in RejectedMessage.objects.all()] == [True] * 4

    Topic.objects.get(name="/a").delete()
    send(cacher, "/b", range(9))
    assert LastValues.objects.count() == 9


def test_a_flood_of_topics_is_rejected_and_warned_of(cacher, api):
    for number in range(12):
        publish(f"/t{number}", {})
    cacher.step()
    assert Topic.objects.count() + RejectedMessage.objects.count() == 12
    assert warning("devices") == "There are 10 topics. Messages of new ones are refused."
    assert [api.post(f"/api/publish/t{n}", {}, format="json").status_code for n in (0, 11)] == [202, 429]


def test_a_storm_of_events_is_kept_whole_and_named_until_it_ends(cacher):
    make_trigger()
    send(cacher, "/m", [0] * 99, t=95)
    assert not warning("events")
    send(cacher, "/m", [0] * 51, t=95)
    assert Event.objects.count() == 150 and '"hot" made 100' in warning("events")
    Event.objects.update(received_datetime=timezone.now() - timedelta(hours=1))
    assert not warning("events")


def test_a_trigger_past_its_daily_limit_rests_until_it_is_changed_or_the_day_ends(wait, cacher, monkeypatch):
    monkeypatch.setattr(quotas, "MAX_IN_A_DAY", 5)
    trigger = make_trigger()
    make_trigger("other", "t > 98")
    send(cacher, "/m", range(3), t=95)
    restart(cacher)
    send(cacher, "/m", range(3), t=99)
    trigger.refresh_from_db()
    assert (trigger.events.count(), trigger.error_count, Event.objects.count()) == (5, 1, 8)
    assert trigger.last_error.startswith("Not fired") and '"hot" has fired 5 times' in warning("events")

    trigger.condition = "t > 91"
    trigger.save()
    assert not warning("events")
    send(cacher, "/m", range(9), t=95)
    assert trigger.events.count() == 10

    wait(24 * 3600)
    assert not warning("events")
    send(cacher, "/m", [0], t=95)
    assert trigger.events.count() == 11
