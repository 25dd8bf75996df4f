import time
from datetime import timedelta

from django.utils import timezone

from data_collection.factories import factories
from data_collection.models import Event, Trigger
from infrastructure.outbox.models import Delivery, Lane
from streams.factories import StreamFactory
from streams.models import Stream
from workbench.pages.problems import problems_for


def test_an_empty_system_shows_how_to_send_a_message(admin_client, send):
    assert "curl http://localhost:8000/api/publish/robot/status" in admin_client.get("/admin/").text
    send("/robot/status", {"robot": "r1", "volts": 12.4})
    page = admin_client.get("/admin/?part=overview").text
    assert "curl" not in page and "make a trigger from one of its fields" in page


def test_open_events_that_wait_come_first_and_then_the_gravest(admin_client):
    for level in ("critical", "info", "error", "warning"):
        factories.EventFactory(event_type__level=level, is_open=True, device=level)
    factories.EventFactory(device="over")
    Event.objects.filter(device="critical").acknowledge("ann")
    shown = admin_client.get("/admin/").context
    assert [event.device for event in shown["open_events"]] == ["error", "warning", "info", "critical"]
    assert (shown["open_count"], shown["waiting_count"]) == (4, 3)


def test_the_timeline_has_the_events_that_reach_into_its_period(admin_client):
    def event(device, fired, ended=None, **more):
        ago = [hours and timezone.now() - timedelta(hours=hours) for hours in (fired, ended)]
        factories.EventFactory(device=device, fired_datetime=ago[0], end_datetime=ago[1], **more)

    event("over", 5, 4)
    event("lasted", 5, 0.5)
    event("open", 500, is_open=True)
    event("instant", 0.2)
    lanes = admin_client.get("/admin/?last=1h").context["timeline_chart"].lanes
    assert [(lane.name, len(lane.shades), len(lane.markers)) for lane in lanes] == [
        ("instant", 0, 1),
        ("lasted", 1, 0),
        ("open", 1, 0),
    ]


def test_each_problem_links_to_a_page_that_shows_it(admin_client, admin_user, send):
    factories.TriggerFactory(key="typo", variables={"v": "/m.battery.volt"}, condition="v < 1")
    factories.TriggerFactory(key="elsewhere", variables={"v": "/n.t"}, condition="v < 1")
    factories.TriggerFactory(
        key="fine", variables={"v": "/m.cells[0]", "b": "/m.battery"}, condition="v < 0 and b"
    )
    factories.TriggerFactory(key="broken", variables={"v": "/m.cells[0]"}, condition="v < 0")
    now, values = time.time(), {"device": "r1", "battery": {"volts": 12}, "cells": [1]}
    send("/m", *({"time": now + offset, **values} for offset in (0, -60)), 7)
    send("/m", {"time": now + 3600, **values})
    Trigger.objects.filter(key="broken").update(error_count=2, last_error="division by zero")
    StreamFactory(name="rollup")
    Stream.objects.update(last_error="no room")
    Delivery.objects.create(kind="webhook", body="{}", state="failed", last_error="HTTP 410")
    Delivery.objects.create(kind="webhook", body="{}", lane="a")
    Lane.objects.create(id="a", destination="the hook", failures=3, last_error="HTTP 503")

    found = {problem.title: problem for problem in problems_for(admin_user)}
    for title, detail, on_its_page in [
        ('Trigger "typo" reads a variable that was never seen', 'Did you mean "battery.volts"?', "typo"),
        (
            'Trigger "elsewhere" reads a variable that was never seen',
            "No message has arrived on /n",
            "elsewhere",
        ),
        ('Trigger "broken" had 2 errors', "division by zero", "division by zero"),
        ("1 late message on /m", "older", "A late message"),
        ("1 message from the future on /m", "clocks", "From the future, most recently"),
        ("1 message rejected on /m", "object", "object"),
        ("1 delivery failed for good", "HTTP 410", "HTTP 410"),
        ("1 delivery waits for the hook", "HTTP 503", "HTTP 503"),
        ('Stream "rollup" had errors', "no room", "no room"),
        ("No worker has run yet.", "tidegate worker", "No worker has run yet."),
    ]:
        assert detail in found[title].detail
        assert on_its_page in admin_client.get(found[title].url).text, title
    assert not [title for title in found if '"fine"' in title]
