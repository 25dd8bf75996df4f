"""Deleting events by filter and by age, and deleting the trigger of many."""

import time
from dataclasses import replace
from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from playwright.sync_api import expect

from data_collection import deleting
from data_collection.effects import EventEnded
from data_collection.factories.factories import EventFactory, EventTypeFactory, TriggerFactory
from data_collection.jobs import JOBS
from data_collection.models import DeletedTrigger, Event, EventDeletion, EventType, Pose
from infrastructure.errors import InputError
from infrastructure.outbox.models import Delivery
from infrastructure.outbox.sending import due_lanes, send_due
from infrastructure.times import DAY
from telemetry.history.clock import DoubtedClock
from tests.data_collection.storing.test_record import OPENED, POSE, POST, commit
from tests.support.services import wait_until
from workbench.rules.applying import apply_rules
from workbench.rules.reader import read_rules
from workbench.rules.yaml_reader import parse_yaml

pytestmark = pytest.mark.django_db
DELETIONS, EVENTS = "/api/event_deletions/", "/admin/data_collection/event/"
DELETE, EXPIRE = (job.run for job in JOBS)


@pytest.fixture(autouse=True)
def short_steps(monkeypatch):
    monkeypatch.setattr(deleting, "EVENTS_A_STEP", 3)
    monkeypatch.setattr(deleting, "IDS_A_STEP", 5)


def work(job=DELETE):
    assert any(not job() for _ in range(100))


def storm(count=10, key="storm"):
    trigger = TriggerFactory(key=key)
    EventFactory.create_batch(count, trigger=trigger, device="r1")
    return trigger


def left():
    return set(Event.objects.values_list("id", flat=True))


@pytest.mark.long
def test_a_real_worker_does_it(system):
    system.web()
    system.start("worker")
    kind = system.http.post("/api/event_types/", json={"name": "by hand"}).json()["url"]
    for device in "ab":
        system.http.post("/api/events/", json={"event_type": kind, "device": device})
    url = system.http.post(DELETIONS, json={"filters": {"device": "a"}}).json()["url"]
    wait_until(lambda: system.http.get(url).json()["state"] == "done", "the deletion")
    assert [event["device"] for event in system.http.get("/api/events/").json()["results"]] == ["b"]


def test_a_deletion_takes_what_was_shown_in_steps_and_leaves_the_rest(api):
    trigger = storm()
    kept = [EventFactory(trigger=trigger, is_open=True), EventFactory()]
    EventFactory(trigger=trigger, id=10**15)
    asked = {"filters": {"trigger": "storm", "simulated": False}}
    shown = api.post(DELETIONS, asked | {"dry_run": True}).json()
    assert (shown["count"], shown["open_kept"], shown["by_trigger"]) == (11, 1, {"storm": 11})
    assert not EventDeletion.objects.exists()
    kept.append(EventFactory(trigger=trigger))

    answer = api.post(DELETIONS, asked | {"through": shown["through"]})
    assert (answer.status_code, Event.objects.count()) == (202, 14)
    DELETE()
    progress = api.get(answer.json()["url"]).json()
    assert (progress["state"], progress["deleted"], progress["expected"]) == ("running", 3, 11)
    work()
    progress = api.get(answer.json()["url"]).json()
    assert (progress["state"], progress["deleted"], progress["requested_by"]) == (
        "done",
        11,
        "token admin test",
    )
    assert left() == {event.pk for event in kept}


@pytest.mark.parametrize(
    ("body", "mistake"),
    [
        ({"filters": {"devcie": "r1"}}, 'Did you mean \\"device'),
        ({"filters": {"device": ""}}, "blank"),
        ({"filters": {"trigger": " "}}, "no value"),
        ({"filters": {"search": '""'}}, "no value"),
        ({"filters": {"since": "soon"}}, "since"),
        ({"filters": {"open": "maybe"}}, "true or false"),
        ({"filters": {"device": "\0"}}, "Null"),
        ({"filters": {"device": "r1"}, "dryrun": True}, 'Did you mean \\"dry_run'),
        ({}, "every event"),
    ],
)
def test_a_slip_never_widens_a_deletion(api, body, mistake):
    answer = api.post(DELETIONS, body)
    assert answer.status_code == 400 and mistake in answer.text
    assert not EventDeletion.objects.exists()


def test_options_in_the_url_are_refused(api):
    assert api.post(f"{DELETIONS}?dry_run=true", {"all": True}).status_code == 400


def test_a_cancelled_deletion_stops_and_the_next_goes_on(api):
    storm()
    storm(2, "other")
    first = api.post(DELETIONS, {"all": True}).json()["url"]
    api.post(DELETIONS, {"filters": {"trigger": "other"}})
    DELETE()
    assert api.post(f"{first}cancel/").json()["state"] == "cancelled"
    work()
    assert [event.trigger_key for event in Event.objects.all()] == ["storm"] * 7


@pytest.mark.parametrize(("role", "status"), [("operator", 403), ("editor", 202)])
def test_only_those_who_may_delete_an_event_may_ask(client, user_with, role, status):
    client.force_login(user_with(role))
    assert client.post(DELETIONS, {"all": True}, content_type="application/json").status_code == status
    assert client.get(f"{EVENTS}delete/").status_code == (403 if status == 403 else 200)


def test_what_points_to_events_stays_right(api, receiver, admin_client):
    TriggerFactory(key="hot")
    commit(
        opened=[replace(OPENED, stays_open=False), replace(OPENED, id=2)],
        posts=[replace(POST, url=receiver.url), POSE],
    )
    api.post(DELETIONS, {"all": True})
    work()
    commit(ended=[EventEnded(2, OPENED.fired)])
    assert (Event.objects.get().pk, Event.objects.get().is_open, Pose.objects.count()) == (2, False, 1)
    for lane in due_lanes():
        send_due(lane)
    delivery = Delivery.objects.get()
    assert (delivery.state, delivery.event_id, len(receiver.posts)) == ("delivered", 1, 1)
    assert admin_client.get(f"/admin/outbox/delivery/{delivery.pk}/change/").status_code == 200


def test_an_id_is_not_given_again(api):
    last = EventFactory().pk
    api.post(DELETIONS, {"all": True})
    work()
    assert (left(), EventFactory().pk) == (set(), last + 1)


@pytest.mark.parametrize(
    "query",
    [
        *("trigger_key=storm&device=&p=2", "device=r2", "q=dock", "level=critical", "acknowledged=true"),
        *("simulated__exact=1", "late__exact=1", "is_open__exact=0&until=2021-01-01", "since=2021-01-01"),
        "event_type__id__exact={kind}",
    ],
)
def test_the_admin_deletes_just_what_its_list_shows(admin_client, query):
    storm(2)
    kind = EventTypeFactory(level="critical")
    for special in (
        *(
            {"device": "r2"},
            {"note": "at the dock"},
            {"event_type": kind},
            {"simulated": True},
            {"late": True},
        ),
        *({"acknowledged_at": timezone.now()}, {"fired_datetime": timezone.now().replace(2020, 1, 1)}),
    ):
        EventFactory(**special)
    query, before = query.format(kind=kind.pk), left()
    listed = {event.pk for event in admin_client.get(f"{EVENTS}?{query}").context["cl"].queryset}
    shown = admin_client.get(f"{EVENTS}delete/?{query}").context["preview"]
    admin_client.post(f"{EVENTS}delete/?{query}", {"through": shown.through})
    work()
    assert before - left() == listed and 0 < shown.count == len(listed) < len(before)


@pytest.mark.parametrize("query", ["id__gt=1", "level=dire", "event_type__id__exact=x", "device=a&device=b"])
def test_the_admin_refuses_a_filter_that_it_cannot_pass_on(admin_client, query):
    assert admin_client.post(f"{EVENTS}delete/?{query}", {"through": 9}).url.startswith(f"{EVENTS}?")
    assert not EventDeletion.objects.exists()


def test_markup_in_a_filter_stays_text(admin_client):
    EventFactory(device="<img src=x>")
    assert "&lt;img src=x&gt;" in admin_client.get(f"{EVENTS}delete/?device=<img src=x>").text


@pytest.mark.long
def test_deleting_from_the_list_in_a_browser(admin_page, live_server):
    storm()
    other = EventFactory()
    admin_page.goto(f"{live_server.url}{EVENTS}?trigger_key=storm")
    admin_page.click("text=Delete these")
    expect(admin_page.locator(".tg-headline")).to_have_text("Delete 10 events?")
    admin_page.get_by_role("button", name="Delete", exact=True).click()
    expect(admin_page.locator("#result_list")).to_contain_text("0 of 10 deleted")
    work()
    expect(admin_page.locator("#result_list")).to_contain_text("10 of 10 deleted", timeout=30_000)
    assert left() == {other.pk}


def test_deleting_a_trigger_touches_no_event_until_the_worker_does(api, admin_client):
    trigger, other = storm(), storm(1, "other")
    event = trigger.events.first()
    with CaptureQueriesContext(connection) as queries:
        assert api.delete(f"/api/triggers/{trigger.pk}/").status_code == 204
    assert not [query for query in queries if query["sql"].startswith('UPDATE "data_collection_event"')]

    assert Event.objects.get(pk=event.pk).trigger is None
    assert api.patch(f"/api/events/{event.pk}/", {"note": "seen"}).json()["trigger"] is None
    assert [one["trigger"] for one in api.get("/api/events/?trigger=storm").json()["results"]] == [None] * 10
    assert "storm (deleted)" in admin_client.get(f"{EVENTS}{event.pk}/change/").text
    assert admin_client.get(f"/admin/events/{event.pk}/").status_code == 200
    work()
    assert list(Event.objects.values_list("trigger", flat=True)) == [other.pk] + [None] * 10
    assert not DeletedTrigger.objects.exists()


def test_retention_counts_from_arrival_or_the_end_and_spares_other_types():
    kind, now = EventTypeFactory(retention="7d"), timezone.now()
    old = {"received_datetime": now - timedelta(8), "fired_datetime": now - timedelta(8)}
    kept = [
        *EventFactory.create_batch(4, event_type=kind, is_open=True, **old),
        EventFactory(event_type=kind, end_datetime=now - timedelta(6), **old),
        EventFactory(**old),
    ]
    EventFactory.create_batch(7, event_type=kind, **old)
    EventFactory(event_type=kind, end_datetime=now - timedelta(7.5), **old)
    kept.append(EventFactory(event_type=kind, fired_datetime=now - timedelta(900)))
    DoubtedClock().now()
    work(EXPIRE)
    assert left() == {event.pk for event in kept}


def test_a_clock_that_jumps_ahead_expires_no_event(monkeypatch):
    EventFactory(event_type=EventTypeFactory(retention="7d"))
    (clock := DoubtedClock()).now()
    later = time.time_ns() + 400 * DAY
    monkeypatch.setattr(time, "time_ns", lambda: later)
    clock.now()
    work(EXPIRE)
    assert Event.objects.exists()


def apply(retention):
    apply_rules(read_rules(parse_yaml(f"event_types: [{{name: a, retention: {retention}}}]", "rules.yaml")))
    return EventType.objects.get().kept_for


def test_a_rules_file_sets_and_lifts_a_retention():
    assert (apply("90d"), apply("forever")) == (90 * DAY, None)


@pytest.mark.parametrize("retention", [0, 30, "0d", "3600", "soon"])
def test_a_retention_that_may_be_a_slip_is_refused(retention):
    with pytest.raises(ValidationError, match="retention"):
        EventTypeFactory(retention=retention)
    with pytest.raises(InputError, match=r"rules\.yaml:1"):
        apply(retention)
