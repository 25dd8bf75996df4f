import csv
import io
import json

import pytest
from django.utils import timezone

from data_collection.event_feeds import records
from data_collection.factories.factories import EventFactory, TriggerFactory
from data_collection.models import Event

ADMIN = "/admin/data_collection/event/export"


def table(response):
    return list(csv.DictReader(io.StringIO(response.getvalue().decode("utf-8-sig"), newline="")))


def test_json_lines_spell_events_as_the_api_does(api, monkeypatch):
    monkeypatch.setattr(records, "PAGE", 2)
    EventFactory(device="", values={"big": 2**70, "é": [1.5, None]})
    EventFactory(trigger=TriggerFactory(), is_open=True, origin_generator="g", origin_version=1, origin_run=2)
    EventFactory(
        fired_datetime=timezone.now().replace(microsecond=0), end_datetime=timezone.now(), note="a\nb"
    )
    Event.objects.filter(is_open=True).acknowledge("ann")
    listed = api.get("/api/events/?ordering=id").json()["results"]
    links = ("url", "event_type", "trigger", "trial")
    expected = [{name: value for name, value in event.items() if name not in links} for event in listed]
    assert list(map(json.loads, api.get("/api/events/jsonl/").getvalue().splitlines())) == expected


def test_no_cell_runs_in_a_spreadsheet(api):
    EventFactory(device="=1+1", note="fine;=2+2\n@SUM(A1)", event_type__name="-é", values={"a": "=3"})
    response = api.get("/api/events/csv/", HTTP_ACCEPT="text/csv")
    assert "attachment" in response["Content-Disposition"]
    (row,) = table(response)
    assert (row["device"], row["event_type_name"], row["values"]) == ("'=1+1", "'-é", '{"a":"=3"}')
    assert row["note"] == "fine;=2+2\n@SUM(A1)"


def test_a_download_has_all_that_the_list_selects(admin_client, api):
    first = EventFactory(device="r0")
    Event.objects.bulk_create(Event(event_type=first.event_type, device=f"r{n % 2}") for n in range(120))
    assert len(table(admin_client.get(f"{ADMIN}.csv?device=r1&p=2"))) == 60
    assert len(admin_client.get(f"{ADMIN}.jsonl?q=r0").getvalue().splitlines()) == 61
    assert len(table(api.get("/api/events/csv/?device=r1"))) == 60
    assert api.get("/api/events/csv/?since=soon").status_code == 400
    assert admin_client.get(f"{ADMIN}.csv?colour=red").status_code == 400


@pytest.mark.parametrize("url", [f"{ADMIN}.csv", "/admin/data_collection/event/live/", "/api/events/csv/"])
def test_a_login_with_no_role_gets_no_events(client, django_user_model, url):
    client.force_login(django_user_model.objects.create_user("nobody", is_staff=True))
    assert client.get(url).status_code == 403
