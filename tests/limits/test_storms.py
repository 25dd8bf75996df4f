from cacher.live import storage
from data_collection.firing import actions
from data_collection.models import Event, Trigger
from telemetry.bus.intake import publish
from telemetry.history.replay import batches_after
from telemetry.topic_names import EVENTS_TOPIC
from tests.cacher.test_live import make_trigger


def test_a_storm_is_written_in_pieces_and_loses_nothing(cacher, monkeypatch):
    pieces, record = [], storage.event_storing.record
    monkeypatch.setattr(actions, "MAX_HELD", 7)
    monkeypatch.setattr(storage.event_storing, "record", lambda some: (pieces.append(some), record(some)))
    make_trigger(fire="once")
    publish("/m", [{"t": 95}, {"t": 5}] * 50)

    cacher.step()

    assert max(len(piece.opened) for piece in pieces) == 7
    assert Event.objects.filter(is_open=False).count() == Trigger.objects.get().fired_count == 50
    told = [
        payload["provided_pk"] for _, batch in batches_after(0, [EVENTS_TOPIC]) for payload in batch.payloads
    ]
    assert told == list(range(1, 51))
