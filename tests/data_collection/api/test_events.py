from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from data_collection.factories.factories import EventFactory, EventTypeFactory, TriggerFactory
from data_collection.models import Event

NOON = datetime(2026, 1, 5, 12, tzinfo=UTC)


@pytest.fixture
def events(db):
    hot = TriggerFactory(key="hot", event_type=EventTypeFactory(name="Hot", level="error"))
    EventFactory(trigger=hot, device="r1", fired_datetime=NOON, metadata={"where": "dock"})
    EventFactory(trigger=hot, device="r2", fired_datetime=NOON + timedelta(hours=1), is_open=True)
    EventFactory(fired_datetime=NOON + timedelta(hours=2), simulated=True, origin_generator="g", origin_run=4)


def ids(api, query):
    return [event["id"] for event in api.get(f"/api/events/?{query}").json()["results"]]


def test_an_event_has_the_documented_fields(api, events):
    assert {
        "id": 1,
        "url": "http://testserver/api/events/1/",
        "trigger_key": "hot",
        "event_type_name": "Hot",
        "device": "r1",
        "start_datetime": "2026-01-05T12:00:00Z",
        "fired_datetime": "2026-01-05T12:00:00Z",
        "end_datetime": None,
        "metadata": {"where": "dock"},
        "origin": None,
    }.items() <= api.get("/api/events/1/").json().items()
    shared = api.get("/api/events/3/").json()
    assert (shared["device"], shared["origin"]) == (None, {"generator": "g", "version": None, "run": 4})


def test_events_are_filtered(api, events):
    expected = {
        "trigger=&device=&since=&open=&page_size=": [3, 2, 1],
        "ordering=id": [1, 2, 3],
        "trigger=hot": [2, 1],
        "device=r2": [2],
        "open=true": [2],
        "open=1": [2],
        "open=False": [3, 1],
        "since=2026-01-05T13:00:00Z": [3, 2],
        "since=2026-01-05T15:00:00+02:00": [3, 2],
        "since=1767618000": [3, 2],
        "since=2027-01-01": [],
        "until=2026-01-05T13:00:00Z": [1],
        "after=2": [3],
        "level=error&event_type=Hot": [2, 1],
        "simulated=no": [2, 1],
    }
    assert {query: ids(api, query) for query in expected} == expected


@pytest.mark.parametrize("query", ["since=yesterday", "open=maybe", "level=loud", "device=%00", "after=x"])
def test_a_filter_that_cannot_be_read_is_refused(api, query):
    response = api.get(f"/api/events/?{query}")
    assert (response.status_code, list(response.json())) == (400, [query.split("=")[0]])


def test_pages_cover_a_burst_with_one_time_and_never_count_it(api):
    kind = EventTypeFactory()
    Event.objects.bulk_create(Event(event_type=kind, fired_datetime=NOON) for _ in range(1100))
    pages, url = [], "/api/events/?page_size=5000"
    with CaptureQueriesContext(connection) as queries:
        while url:
            page = api.get(url).json()
            pages.append([event["id"] for event in page["results"]])
            url = page["next"]
    assert pages == [list(range(1100, 100, -1)), list(range(100, 0, -1))]
    assert len(queries) < 8
    assert not any("COUNT(" in query["sql"] for query in queries)


def test_an_event_is_entered_ended_acknowledged_and_deleted(api):
    kind = f"/api/event_types/{EventTypeFactory().pk}/"
    event = api.post(
        "/api/events/", {"event_type": kind, "start_datetime": 1767614400, "is_open": True}
    ).json()
    assert (event["fired_datetime"], event["device"], event["is_open"]) == (
        "2026-01-05T12:00:00Z",
        None,
        True,
    )
    assert api.put(event["url"], event).json() == event
    assert api.patch(event["url"], {"end_datetime": "2026-01-05T11:00:00Z"}).status_code == 400
    assert api.patch(event["url"], {"end_datetime": "2026-01-05T13:00:00Z"}).json()["is_open"] is False

    assert (ids(api, "acknowledged=true"), ids(api, "acknowledged=false")) == ([], [1])
    first = api.post(f"{event['url']}acknowledge/").json()
    assert "admin test" in first["acknowledged_by"]
    assert api.post(f"{event['url']}acknowledge/").json() == first
    assert (ids(api, "acknowledged=true"), ids(api, "acknowledged=false")) == ([1], [])
    assert api.delete(event["url"]).status_code == 204


def test_an_operator_changes_only_the_note_of_what_a_trigger_fired(client, user_with):
    fired, by_hand = (
        EventFactory(trigger=TriggerFactory()),
        EventFactory(trigger=None),
    )
    client.force_login(user_with("operator"))

    def change(event, **fields):
        return client.patch(f"/api/events/{event.pk}/", fields, "application/json").status_code

    assert [change(fired, note="Seen"), change(fired, device="other"), change(by_hand, device="other")] == [
        200,
        403,
        200,
    ]
