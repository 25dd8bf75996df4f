import logging
from dataclasses import replace
from datetime import timedelta
from itertools import count

import pytest
from django.db import transaction
from django.utils import timezone

from data_collection.effects import LEVELS, EventEnded, EventOpened, TriggerEffects
from data_collection.factories import factories
from data_collection.models import Event, EventType
from data_collection.models.event_types import Level
from data_collection.notifications.models import Mute
from data_collection.storing import record
from infrastructure.outbox import addresses, sending
from infrastructure.outbox.models import Delivery, Lane
from infrastructure.times import HOUR, SECOND, parse_time
from telemetry.messages import Origin

pytestmark = pytest.mark.django_db

NOON = parse_time("2026-01-05T12:00:00Z")
_ids = count(1)


def opened(device="r7", event_type="Hot", trigger="hot", origin=None, values=None):
    values = values or {"temp": 95.5}
    return EventOpened(next(_ids), trigger, 1, event_type, device, NOON, NOON, NOON, True, {}, values, origin)


def fire(*events):
    record(TriggerEffects(opened=list(events)))


def end(*events):
    record(TriggerEffects(ended=[EventEnded(event.id, NOON + 90 * SECOND) for event in events]))


def drain(later=False):
    if later:
        Delivery.objects.update(due=timezone.now())
        Lane.objects.update(paused_until=timezone.now())
    for lane in sending.due_lanes():
        while sending.send_due(lane):
            pass


def told():
    """The devices that the outbox holds a notification about."""
    return [delivery.device for delivery in Delivery.objects.order_by("id")]


def test_the_levels_are_those_of_event_types():
    assert list(LEVELS) == Level.values


def test_a_lone_event_is_told_at_once_when_it_fires_and_when_it_ends(notify, receiver, settings):
    factories.EventTypeFactory(name="Hot", level="warning")
    to = notify(timezone="Europe/Oslo")
    fire(event := opened())
    drain()
    end(event)
    drain()
    first, second = (post.json for post in receiver.posts)
    link = f"{settings.TIDEGATE_URL}/admin/events/{event.id}/acknowledge/?to={to.pk}"
    assert (first["title"], first["type"]) == ("Hot on r7: fired", "warning")
    assert first["message"] == f"2026-01-05 13:00:00 CET, warning\ntemp = 95.5\n{link}"
    assert (second["title"], second["type"]) == ("Hot on r7: ended", "success")
    assert second["message"].startswith("2026-01-05 13:01:30 CET")


def test_the_link_leads_to_the_event(notify, admin_client, settings):
    notify()
    fire(opened())
    link = Delivery.objects.get().payload["texts"]["link"]
    assert "Hot on r7" in admin_client.get(link.removeprefix(settings.TIDEGATE_URL)).text


def test_a_transaction_that_fails_owes_nothing(notify):
    notify()
    with transaction.atomic():
        fire(opened())
        assert told() == ["r7"]
        transaction.set_rollback(True)
    assert told() == []


@pytest.mark.parametrize(
    ("choice", "types", "expected"),
    [
        ({}, [], [*LEVELS, *LEVELS]),
        ({"is_active": False}, [], []),
        ({"level": "error", "on_end": False}, [], ["error", "critical"]),
        ({"on_fire": False}, ["info"], ["info"]),
        ({"level": "critical"}, ["info"], ["info", "critical", "info", "critical"]),
    ],
)
def test_events_are_chosen_by_type_or_level(notify, choice, types, expected):
    for level in LEVELS:
        factories.EventTypeFactory(name=level, level=level)
    notify(**choice).event_types.set(EventType.objects.filter(name__in=types))
    events = [opened(device=level, event_type=level) for level in LEVELS]
    fire(*events)
    end(*events)
    assert told() == expected


def test_deleting_its_event_types_does_not_widen_a_notification_to_all(notify):
    notification = notify()
    notification.event_types.set(factories.EventTypeFactory.create_batch(2))
    EventType.objects.all().delete()
    fire(opened())
    assert told() == []


def test_a_burst_is_one_message_that_counts_all_and_hides_no_grave_event(notify, receiver):
    factories.EventTypeFactory(name="Fire", level="critical")
    notify()
    fire(*(opened(f"r{n}") for n in range(999)), opened(event_type="Fire"))
    drain()
    (post,) = receiver.posts
    assert (post.json["title"], post.json["type"]) == ("Events: 1,000 fired", "failure")
    assert post.json["message"].startswith(
        "Fire (critical): 1 fired\nHot (info): 999 fired\n\nHot on r0: fired"
    )
    assert post.json["message"].endswith("And 990 more.")
    assert Delivery.objects.count() == 11


def test_a_drawn_out_burst_is_gathered_after_three_messages(notify, receiver):
    notify()
    for number in range(30):
        fire(opened(f"r{number}"))
        drain()
    assert [post.json["title"] for post in receiver.posts] == [f"Hot on r{n}: fired" for n in range(3)]
    drain(later=True)
    assert [post.json["title"] for post in receiver.posts[3:]] == ["Events: 27 fired"]


@pytest.mark.parametrize(
    ("trigger", "device", "hours", "expected"),
    [
        ("hot", "", 1, ["c", "a"]),
        ("", "a", 1, ["b", None, "c"]),
        ("hot", "b", 1, ["a", None, "c", "a"]),
        ("hot", "", -1, ["a", "b", None, "c", "a"]),
    ],
)
def test_a_mute_stops_messages_until_its_time_but_not_events(notify, trigger, device, hours, expected):
    notify(on_fire=False)
    hot = factories.TriggerFactory(key="hot")
    Mute.objects.create(
        trigger=hot if trigger else None, device=device, until=timezone.now() + timedelta(hours=1)
    )
    Mute.objects.update(until=timezone.now() + timedelta(hours=hours))
    events = [
        opened("a"),
        opened("b"),
        opened(None),
        opened("c", trigger="cold"),
        opened("a", trigger="cold"),
    ]
    fire(*events)
    end(*events)
    assert told() == expected
    assert Event.objects.count() == len(events)


def test_simulated_events_notify_only_with_deliver(notify, receiver):
    notify()
    events = [
        opened("made-up", origin=Origin("g", 1, 1)),
        opened("delivered", origin=Origin("g", 1, 1, deliver=True)),
        opened("real", origin=Origin("g", 1, 1, simulated=False)),
    ]
    fire(*events)
    end(*events)
    drain()
    assert told() == ["delivered", "real"] * 2
    assert "Hot on delivered (simulated): fired" in receiver.posts[0].json["message"]


def test_no_value_can_fail_the_transaction(notify, receiver):
    notify(body="{values.nul} {values.nan:.1f} {values.big:.1f} {values}")
    fire(opened(values={"nul": "a\0\ud800", "big": 10**300, "nan": float("nan")}))
    drain()
    assert receiver.posts[0].json["message"].startswith("a\ufffd? null 1000")


def test_markup_in_a_value_stays_text(notify, receiver):
    html = notify(name="html", body="{device}")
    html.service_url += "?format=html"
    html.save()
    notify("mmost", title="", body="@here {device}")
    fire(opened("<b>@all</b> *x*"))
    drain()
    texts = {post.json.get("message") or post.json["text"] for post in receiver.posts}
    assert {text.replace("\N{ZERO WIDTH SPACE}", "|").replace("&nbsp;", " ") for text in texts} == {
        "&lt;b&gt;@all&lt;/b&gt; *x*",
        "@here <|b>@|all<|/b> \\*x\\*",
    }


def test_a_service_that_was_down_gets_what_gathered_and_holds_up_no_other(notify, receiver, caplog):
    caplog.set_level(logging.DEBUG)
    notify()
    notify(name="Unset", service_url="${TIDEGATE_SECRET_UNSET}")
    receiver.stop()
    fire(opened("a"))
    drain()
    errors = " ".join(Delivery.objects.values_list("last_error", flat=True))
    assert "The JSON service did not take the message: connection refused." in errors
    assert "TIDEGATE_SECRET_UNSET is not set" in errors

    receiver.start()
    fire(opened("b"))
    fire(opened("c"))
    drain(later=True)
    assert [post.json["title"] for post in receiver.posts] == ["Hot on a: fired", "Events: 2 fired"]
    assert "hunter2" not in caplog.text + str(list(Delivery.objects.values()))


@pytest.mark.parametrize(
    ("status", "state"),
    [(503, "pending"), (429, "pending"), (403, "pending"), (400, "failed"), (307, "failed")],
)
def test_an_answer_decides_whether_it_is_tried_again_and_no_redirect_is_followed(
    notify, receiver, status, state
):
    notify()
    receiver.answer = lambda post: (status, {"Location": f"{receiver.url}/elsewhere"})
    fire(opened())
    drain()
    delivery = Delivery.objects.get()
    assert (delivery.state, len(receiver.posts)) == (state, 1)
    assert f"HTTP {status}" in delivery.last_error


def test_the_url_may_come_from_the_workers_environment(notify, receiver, monkeypatch):
    notify(service_url="json://${TIDEGATE_SECRET_WHERE}/x")
    monkeypatch.setenv("TIDEGATE_SECRET_WHERE", f"127.0.0.1:{receiver.port}")
    fire(opened())
    drain()
    assert receiver.posts[0].path == "/x"


def test_the_address_behind_a_name_is_checked_at_the_connection(notify, receiver, monkeypatch):
    notify(service_url=f"json://localhost:{receiver.port}")
    monkeypatch.setattr(addresses, "is_forbidden", lambda address: True)  # the receiver stands in for one
    fire(opened())
    drain()
    assert receiver.posts == []
    assert "link-local" in Delivery.objects.get(state="failed").last_error


def test_what_waits_is_not_sent_once_the_notification_is_deleted(notify, receiver):
    notification = notify()
    fire(opened())
    notification.delete()
    drain()
    assert (receiver.posts, Delivery.objects.get().last_error) == ([], "The notification was deleted.")


def test_renaming_a_failing_notification_keeps_its_order(notify, receiver):
    notification = notify()
    receiver.answer = lambda post: 503
    fire(event := opened())
    drain()
    notification.name = "Day shift"
    notification.save()
    receiver.answer = lambda post: 200
    receiver.posts.clear()
    end(event)
    drain()
    drain(later=True)
    assert [post.json["title"] for post in receiver.posts] == ["Hot on r7: fired", "Hot on r7: ended"]
    assert Lane.objects.get().destination.startswith("Day shift")


def test_shortening_group_for_lets_no_end_overtake_its_firing(notify, receiver):
    notification = notify(group_for="1h")
    for _ in range(4):
        fire(event := opened())
        drain()
    notification.group_for = "0s"
    notification.save()
    end(event)
    drain()
    assert receiver.posts[3].json["title"] == "Events: 1 fired, 1 ended"


@pytest.mark.parametrize("scheme", ["json", "form", "xml"])
def test_a_message_that_is_tried_again_keeps_its_key_and_its_text(notify, receiver, scheme):
    notify(scheme)
    receiver.answer = lambda post: 504 if len(receiver.posts) == 1 else 200
    fire(opened("a"), opened("b"))
    drain()
    fire(opened("c"))
    drain(later=True)
    first, again, other = ((post.headers["Idempotency-Key"], post.body) for post in receiver.posts)
    assert first == again and first[0] == str(Delivery.objects.earliest("pk").key) != other[0]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("{time}\n{values}", "2026-01-05 12:01:30 UTC\ntemp = 95.5 (values from when it fired)"),
        ("{values.temp:.0f} °C\nfor {duration}", "96 °C (values from when it fired)\nfor 1m30s"),
        ("{values.temp} at {fired}", "95.5 at 2026-01-05 12:00:00 UTC"),
        ("{time} {values.absent}", "2026-01-05 12:01:30 UTC"),
    ],
)
def test_an_end_does_not_pass_the_firing_values_off_as_its_own(notify, receiver, body, expected):
    notify(on_fire=False, body=body)
    fire(event := opened())
    end(event)
    drain()
    assert receiver.posts[0].json["message"] == expected


@pytest.mark.parametrize("templates", [{}, {"title": "Alarm", "body": "{device}"}])
@pytest.mark.parametrize(
    ("hours", "stays_open", "count"), [(23, True, 2), (25, True, 0), (23, False, 1), (25, False, 0)]
)
def test_a_late_event_is_told_as_late_and_only_within_a_day(
    notify, receiver, hours, stays_open, count, templates
):
    notify(**templates)
    event = replace(opened(), late=True, stays_open=stays_open, received=NOON + hours * HOUR)
    if stays_open:  # it is the end that counts
        event.start = event.fired = NOON - 48 * HOUR
    record(TriggerEffects(opened=[event], ended=[EventEnded(event.id, NOON)] * stays_open))
    drain()
    assert len(told()) == count
    assert (
        "".join(post.body.decode().lower() for post in receiver.posts).count("found in late readings")
        == count
    )


def test_a_grave_event_does_not_wait_behind_a_flood_of_small_ones(notify, receiver):
    factories.EventTypeFactory(name="Fire", level="critical")
    notify()
    for number in range(30):
        fire(opened(f"r{number}"))
        drain()
    for device in ("first", "second"):
        fire(opened(device, "Fire"))
        drain()
    (post,) = receiver.posts[3:]
    assert post.json["title"] == "Events: 28 fired" and "Fire on first: fired" in post.json["message"]
