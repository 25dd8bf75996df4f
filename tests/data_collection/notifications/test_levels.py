"""A message's `event_type` may name the type, but never lowers the level."""

import pytest
from django.utils import timezone

from data_collection.factories import factories
from data_collection.models import Event, EventType
from infrastructure.times import from_datetime
from tests.data_collection.notifications.test_delivery import drain, end, fire, opened, told
from workbench.pages.open_events import open_events
from workbench.pages.period import Period
from workbench.pages.timeline import marks, timeline_of

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def types():
    for name, level in {"Heartbeat": "info", "Warm": "warning", "Fire": "critical"}.items():
        factories.EventTypeFactory(name=name, level=level)
    for name in ("Warm", "Fire"):
        factories.TriggerFactory(key=name.lower(), event_type=EventType.objects.get(name=name))


@pytest.mark.parametrize(("level", "names"), [("critical", []), ("", ["Fire"]), ("", ["Heartbeat"])])
def test_the_triggers_notifications_are_told_and_so_are_those_of_the_named_type(
    notify, receiver, level, names
):
    notify(level=level).event_types.set(EventType.objects.filter(name__in=names))
    fire(event := opened(trigger="fire", event_type="Heartbeat"))
    drain()
    end(event)
    assert told() == ["r7", "r7"]
    post = receiver.posts[0].json
    assert (post["title"], post["type"]) == ("Heartbeat on r7: fired", "failure")
    assert ", critical\n" in post["message"]


def test_the_api_its_filter_and_its_exports_have_the_higher_level(api):
    fire(
        opened("lowered", "Heartbeat", "fire"),
        opened("raised", "Fire", "warm"),
        opened("plain", "Warm", "warm"),
    )

    def listed(level):
        return [
            (row["device"], row["level"]) for row in api.get(f"/api/events/?level={level}").json()["results"]
        ]

    assert listed("critical") == [("raised", "critical"), ("lowered", "critical")]
    assert (listed("warning"), listed("info")) == ([("plain", "warning")], [])
    assert b'"Heartbeat","critical","lowered"' in api.get("/api/events/csv/").getvalue()


def test_every_page_has_the_higher_level(admin_client):
    fire(event := opened("r7", "Heartbeat", "fire"), opened("r7", "Warm", "warm"))
    now = timezone.now()
    Event.objects.update(start_datetime=now, fired_datetime=now)
    for page in ("", "device/?name=r7", f"events/{event.id}/", "data_collection/event/?level=critical"):
        text = admin_client.get(f"/admin/{page}").text
        assert "Heartbeat" in text and "critical" in text, page
        assert ">info</span>" not in text and 'title="info"' not in text, page
    assert [one.event_type.name for one in open_events(Event.objects.all())["open_events"]] == [
        "Heartbeat",
        "Warm",
    ]
    shades, _ = marks(
        timeline_of(Event.objects.filter(pk=event.id), Period(0, from_datetime(now) + 1)).events
    )
    assert [shade.tone for shade in shades] == ["bad"]
