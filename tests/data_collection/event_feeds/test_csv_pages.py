import json

from django.utils import timezone

from data_collection.event_feeds import csv_pages
from data_collection.factories.factories import EventFactory, TriggerFactory
from data_collection.models import Event
from infrastructure.spreadsheet import csv_lines


def test_the_csv_spells_each_event_as_json_lines_do(api, monkeypatch):
    monkeypatch.setattr(csv_pages, "PAGE", 2)
    EventFactory(device="", values={"big": 2**70, "é": [1.5, None], "text": 'a, b": c'})
    EventFactory(
        trigger=TriggerFactory(), is_open=True, origin_generator='"g', origin_version=1, origin_run=2
    )
    EventFactory(
        fired_datetime=timezone.now().replace(microsecond=0), end_datetime=timezone.now(), note="a\nb"
    )
    for note in ("\u00a0=1", "\tx", "\uff0b1", "1-1", '"@'):
        EventFactory(note=note, device="-1")
    Event.objects.filter(is_open=True).acknowledge("ann")
    records = map(json.loads, api.get("/api/events/jsonl/").getvalue().splitlines())

    rows = api.get("/api/events/csv/").getvalue().decode().split("\r\n", 1)[1]

    assert rows == csv_lines((record.values() for record in records), quoted=True)
    assert rows.count("\r\n") == 8
