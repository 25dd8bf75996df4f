"""Against the real Alertmanager."""

import subprocess
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

import httpx
import pytest
from django.core.exceptions import ValidationError
from django.utils import timezone

from data_collection.effects import LevelRaised, TriggerEffects
from data_collection.models import Event
from data_collection.notifications import alertmanager
from data_collection.notifications.deliveries import refresh_alerts, send_test, with_open_alerts
from data_collection.notifications.history import health_of
from data_collection.storing import record
from infrastructure.times import HOUR, from_datetime
from telemetry.models import Device
from tests.data_collection.notifications.test_delivery import NOON, drain, end, fire, opened
from tests.support.services import free_port, needs_program, wait_until

pytestmark = pytest.mark.django_db


class Alertmanager:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        (folder / "config.yml").write_text("route: {receiver: none}\nreceivers: [{name: none}]")

    def start(self):
        options = {
            "config.file": self.folder / "config.yml",
            "storage.path": self.folder,
            "web.listen-address": f"127.0.0.1:{self.port}",
            "web.route-prefix": "/am",
            "cluster.listen-address": "",
        }
        program = needs_program("prometheus-alertmanager", "alertmanager")
        arguments = (f"--{name}={value}" for name, value in options.items())
        self.process = subprocess.Popen([program, *arguments], stderr=subprocess.DEVNULL)
        wait_until(lambda: self.alerts() is not None, "Alertmanager")

    def stop(self):
        self.process.kill()
        self.process.wait()

    def alerts(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{self.port}/am/api/v2/alerts", verify=False).json()

    def firing(self, label="device"):
        return sorted(alert["labels"][label] for alert in self.alerts())


@pytest.fixture
def server(tmp_path, notify):
    server = Alertmanager(tmp_path)
    server.start()
    server.notification = notify(service_url=f"alertmanager://127.0.0.1:{server.port}/am")
    yield server
    server.stop()


def refresh():
    for key in with_open_alerts():
        refresh_alerts(key)


def test_each_event_is_one_alert_with_its_devices_attributes_until_it_ends(server):
    odd = 'a"}{{ .x }}\\ <b>é'
    attributes = {"site": odd, "max temp": 4.0, "7up": True, "__name__": "x", "severity": "none", "box": {}}
    Device.objects.create(name=odd, attributes=attributes)
    ahead = replace(opened("ahead"), fired=from_datetime(timezone.now()) + HOUR)
    fire(first := opened(odd), ahead, *(opened(f"r{n}") for n in range(11)))
    drain()
    (alert,) = (one for one in server.alerts() if one["labels"]["device"] == odd)
    assert alert["labels"].pop("tidegate_event").startswith(f"tidegate-{first.id}-")
    assert alert["labels"] == {
        "alertname": "Hot",
        "severity": "info",
        "trigger": "hot",
        "device": odd,
        "site": odd,
        "max_temp": "4",
        "_7up": "true",
        "name__": "x",
    }
    assert (alert["annotations"]["summary"], len(server.alerts())) == (f"Hot on {odd}: fired", 13)

    Device.objects.update(attributes={"site": "moved"})
    end(first, ahead)
    drain()
    refresh()
    assert server.firing() == sorted(f"r{n}" for n in range(11))


def test_a_rise_leaves_one_alert_with_the_new_severity(server):
    fire(event := opened())
    drain()
    keys = server.firing("tidegate_event")
    record(TriggerEffects(raised=[LevelRaised(event.id, "critical", "info", NOON, NOON, {})]))
    drain()
    assert (server.firing("severity"), server.firing("tidegate_event")) == (["critical"], keys)
    end(event)
    drain()
    assert (server.alerts(), with_open_alerts()) == ([], [])


def test_an_alert_is_kept_up_past_its_validity_and_through_a_restart(server, monkeypatch):
    monkeypatch.setattr(alertmanager, "VALID_FOR", timedelta(seconds=0.3))
    fire(opened())
    drain()
    wait_until(lambda: not server.alerts(), "an alert that is not sent again to be resolved")
    monkeypatch.undo()
    refresh()
    assert server.firing() == ["r7"]

    server.stop()
    refresh()
    assert "connection refused" in health_of(server.notification.pk).problem
    server.start()
    refresh()
    assert (server.firing(), health_of(server.notification.pk).problem) == (["r7"], "")


def test_an_alert_with_no_end_is_resolved_once_it_is_acknowledged_or_deleted(server):
    now = from_datetime(timezone.now())
    fire(*(replace(opened(device), stays_open=False, received=now) for device in "abc"))
    drain()
    Event.objects.filter(device="a").acknowledge("ann")
    Event.objects.filter(device="b").delete()
    refresh()
    send_test(server.notification)
    assert server.firing() == ["c", "test-device"]


def test_a_login_and_headers_are_sent_and_merging_is_refused(notify, receiver):
    url = f"alertmanager://ann:hunter%402@127.0.0.1:{receiver.port}?+X-Scope-OrgID=fleet"
    send_test(row := notify(service_url=url))
    (post,) = receiver.posts
    assert (post.path, post.headers["X-Scope-OrgID"], row.service) == (
        "/api/v2/alerts",
        "fleet",
        "Alertmanager",
    )
    assert post.headers["Authorization"] == "Basic YW5uOmh1bnRlckAy"
    with pytest.raises(ValidationError, match="one alert for each event"):
        notify(name="Grouped", service_url=url, group_by="site")
