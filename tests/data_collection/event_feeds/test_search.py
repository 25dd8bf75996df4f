import pytest

from data_collection.factories.factories import EventFactory, TriggerFactory


@pytest.fixture
def events(db):
    return {
        "hot": EventFactory(
            trigger=TriggerFactory(key="hot_motor"), device="r1", values={"state": "stalled"}
        ),
        "door": EventFactory(event_type__name="Door open", device="r2", note="Swapped the latch, 100% fine"),
        "cafe": EventFactory(device="r2", metadata={"where": "café"}),
    }


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("MOTOR", {"hot"}),
        ("stalled", {"hot"}),
        ("r2", {"door", "cafe"}),
        ("r2 door", {"door"}),
        ('"the latch"', {"door"}),
        ('"latch the"', set()),
        ("café", {"cafe"}),
        ("%", {"door"}),
        ("#99999999999999999999", set()),
    ],
)
def test_the_admin_and_the_api_find_the_same_events(admin_client, api, events, text, found):
    ids = {events[name].pk for name in found}
    assert {event["id"] for event in api.get("/api/events/", {"search": text}).json()["results"]} == ids
    listed = admin_client.get("/admin/data_collection/event/", {"q": text}).context["cl"].result_list
    assert {event.pk for event in listed} == ids


def test_an_event_is_found_by_its_id(api, events):
    (found,) = api.get("/api/events/", {"search": f"#{events['door'].pk}"}).json()["results"]
    assert found["event_type_name"] == "Door open"


def test_a_search_or_time_that_cannot_be_used_lists_nothing_and_says_why(admin_client, api, events):
    assert "at most 10 words" in api.get("/api/events/", {"search": "r " * 11}).text
    for query, reason in [({"q": "r " * 11}, "at most 10 words"), ({"since": "soon"}, "is not a time")]:
        page = admin_client.get("/admin/data_collection/event/", query)
        assert reason in page.text and not page.context["cl"].result_list
