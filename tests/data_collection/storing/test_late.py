"""An episode that was found in readings that came late says so wherever events are shown."""

import json
from dataclasses import replace

import pytest

from data_collection.factories.factories import TriggerFactory
from tests.data_collection.event_feeds.test_export import table
from tests.data_collection.storing.test_record import OPENED, commit


@pytest.fixture(autouse=True)
def events(db):
    TriggerFactory(key="hot")
    commit(opened=[OPENED, replace(OPENED, id=2, late=True)])


def test_the_api_shows_and_filters_it(api):
    assert [event["late"] for event in api.get("/api/events/").json()["results"]] == [True, False]
    for answer, expected in ("true", [2]), ("false", [1]):
        assert [event["id"] for event in api.get(f"/api/events/?late={answer}").json()["results"]] == expected


def test_exports_carry_it(api):
    lines = api.get("/api/events/jsonl/").getvalue().splitlines()
    assert [json.loads(line)["late"] for line in lines] == [False, True]
    assert [row["late"].lower() for row in table(api.get("/api/events/csv/"))] == ["false", "true"]


def test_the_admin_marks_and_filters_it(admin_client):
    listed = admin_client.get("/admin/data_collection/event/?late__exact=1").context["cl"]
    (event,) = listed.result_list
    assert (event.pk, listed.model_admin.remarks(event)) == (2, "late")
