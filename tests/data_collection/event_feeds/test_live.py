import json

import pytest
from django.utils import timezone

from data_collection.event_feeds import live, records
from data_collection.factories.factories import EventFactory
from data_collection.models import Event
from tests.support.services import wait_until


def parsed(chunk):
    """Each message's name, id and data."""
    blocks = (
        dict(line.split(": ", 1) for line in block.splitlines()) for block in chunk.decode().split("\n\n")
    )
    return [(one["event"], one.get("id"), json.loads(one["data"])) for one in blocks if "event" in one]


@pytest.fixture
def listen(api, monkeypatch):
    """`listen(query)` gives a function that returns what one more look sends."""
    monkeypatch.setattr(live, "LOOK_EVERY", 0)
    monkeypatch.setattr(live, "SIGN_OF_LIFE_EVERY", 0)
    streams = []

    def connect(query="", **headers):
        response = api.get(f"/api/events/live/?{query}", headers={"Accept": "text/event-stream", **headers})
        assert response["Content-Type"] == "text/event-stream"
        streams.append(chunks := iter(response))
        return lambda: parsed(next(chunks))

    yield connect
    monkeypatch.setattr(live, "LIFETIME", 0)
    for chunks in streams:
        assert len(list(chunks)) <= 2, "a stream ends once its time is up"


def test_a_follower_hears_of_what_fires_and_ends_from_now_on(listen):
    earlier, other = EventFactory(device="r1", is_open=True), EventFactory(device="r2", is_open=True)
    look = listen("device=r1&open=true&since=2020-01-01")
    assert look() == [("ongoing", str(other.pk), [earlier.pk])]
    assert look() == []
    new = EventFactory(device="r1", is_open=True, note="two\n\nlines")
    EventFactory(device="r2", is_open=True)
    ((name, position, event),) = look()
    assert (name, position, event["note"]) == ("fired", str(new.pk), "two\n\nlines")
    Event.objects.update(is_open=False, end_datetime=timezone.now())
    assert [(name, event["id"]) for name, _, event in look()] == [("ended", earlier.pk), ("ended", new.pk)]
    assert look() == []


def test_resuming_misses_and_repeats_nothing(listen, monkeypatch):
    monkeypatch.setattr(records, "PAGE", 2)
    monkeypatch.setattr(live, "PAGE", 2)
    ids = [EventFactory().pk for _ in range(6)]
    for look in listen(f"after={ids[0]}"), listen("after=0", **{"Last-Event-ID": str(ids[0])}):
        assert [event["id"] for _ in range(6) for name, _, event in look() if name == "fired"] == ids[1:]


def test_a_mistake_is_refused_before_the_stream_begins(api):
    assert api.get("/api/events/live/", headers={"Last-Event-ID": "x"}).status_code == 400
    assert api.get("/api/events/live/?level=dire", HTTP_ACCEPT="text/event-stream").status_code == 400


@pytest.mark.long
def test_streams_leave_threads_for_others_and_a_client_that_leaves_frees_its_own(system):
    system.web("--threads", "4")
    with system.http.stream("GET", "/api/events/live/") as first:
        lines = first.iter_lines()
        assert next(lines) == "retry: 1000"
        refused = system.http.get("/api/events/live/")
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "10")
        kind = system.http.post("/api/event_types/", json={"name": "by hand"}).json()["url"]
        system.http.post("/api/events/", json={"event_type": kind})
        assert "event: fired" in lines

    def is_let_in():
        with system.http.stream("GET", "/api/events/live/") as again:
            return again.status_code == 200

    wait_until(is_let_in, "the thread to be freed", timeout=30)
