"""A silence fires only once the connection is known to have outlived it, live and in replays."""

import io
import signal
import time

import pytest

from cacher.engine import Engine
from cacher.live.storage import load_rules
from data_collection.models import Event
from gateways.mqtt.entries import Stamper
from gateways.mqtt.health import health_of
from infrastructure.times import EARLIEST, NEVER, SECOND, from_datetime
from telemetry.bus.intake import outage_entry, publish, publish_entries
from telemetry.history.export import write_envelopes
from telemetry.history.models import Kind, StoredChunk
from telemetry.history.replay import replay
from telemetry.messages import OutageMark
from telemetry.outages import MAX_ENDED, Outages
from tests.cacher.conftest import cacher, wait  # noqa: F401
from tests.gateways.mqtt.replays import read_envelopes
from tests.workbench.rules.test_applying import apply

RULES = """
triggers:
  - {key: mqtt, variables: {v: /fleet/temp.value}, silence: %(silence)s}
  - {key: http, variables: {v: /yard.value}, silence: %(silence)s}
"""


def replayed(items, until):
    engine = Engine(load_rules())
    for item in items:
        engine.feed(item)
    engine.advance(until)
    return [(event.trigger, event.fired // 1000) for event in engine.take_effects().triggers.opened]


def recorded():
    return [
        (event.trigger_key, from_datetime(event.fired_datetime) // 1000)
        for event in Event.objects.order_by("id")
    ]


def test_no_silence_fires_while_a_frozen_broker_is_not_noticed_yet(pipeline, mosquitto):
    apply(RULES % {"silence": "1s"})
    broker = pipeline.connect(mosquitto)
    mosquitto.publish("fleet/r7/temp", 1)
    pipeline.until_value(1)
    mosquitto.process.send_signal(signal.SIGSTOP)
    try:
        publish("/yard", {"value": 1})
        pipeline.until(lambda: health_of(broker).state == "failing")
        pipeline.cacher.step()
        assert [key for key, _ in recorded()] == ["each", "http"]
    finally:
        mosquitto.process.send_signal(signal.SIGCONT)
    pipeline.until_state(broker, "connected")
    pipeline.until(lambda: pipeline.cacher.engine.outages.ongoing(f"mqtt {broker.session.name}") is None)

    assert [key for key, _ in recorded()] == ["each", "http"]
    assert replayed(replay(None), time.time_ns()) == recorded()


@pytest.mark.parametrize("cacher_is", ["live", "restarting", pytest.param("behind", marks=pytest.mark.long)])
@pytest.mark.parametrize(
    ("seconds", "fired_at", "noticed_by"),
    [
        # A heartbeat in each second with a dot. An outage is marked from < to >.
        ("." * 9, 5, 7),
        ("....    ...", 5, 10),
        ("....    <   >" + "." * 66, 76, 78),
        ("....<>" + "." * 66, 68, 70),
        ("..." + " " * 40, 5, 38),  # the broker was deleted
    ],
    ids=["alive", "slow", "dead", "closed", "deleted"],
)
def test_a_silence_waits_for_a_heartbeat(wait, cacher, tmp_path, seconds, fired_at, noticed_by, cacher_is):  # noqa: F811
    apply(RULES % {"silence": "5s"})
    start, seen = time.time_ns(), []
    publish("/fleet/temp", {"device": "r7", "value": 1})
    for second, sign in enumerate(seconds):
        if sign == ".":
            publish_entries([Stamper("depot").heartbeat(["/fleet/*"], 0, False)])
        elif sign in "<>":
            publish_entries(
                [outage_entry(OutageMark(time.time_ns(), "mqtt depot", sign == ">", ("/fleet/*",)))]
            )
        if cacher_is == "restarting" and second in (2, 6):
            cacher.stop()
            assert cacher.start()
        if cacher_is != "behind":
            cacher.step()
            seen += [second] if Event.objects.exists() else []
        wait(1)
    for _ in range(3):
        cacher.step()
        wait(1)
    write_envelopes(exported := io.BytesIO(), None, EARLIEST, NEVER)

    [(_, fired)] = recorded()
    assert abs(fired * 1000 - start - fired_at * SECOND) <= (SECOND if "<" in seconds else 1000)
    assert cacher_is == "behind" or seen[0] <= noticed_by
    for items in replay(None), read_envelopes(exported, tmp_path):
        assert replayed(items, time.time_ns()) == recorded()
    assert StoredChunk.objects.filter(kind=Kind.OUTAGE).count() <= 9  # not one for each heartbeat


def test_any_number_of_outages_can_be_open():
    outages, sources = Outages(), [f"broker {number}" for number in range(MAX_ENDED + 10)]
    for source in sources:
        outages.mark(OutageMark(1, source, topics=(f"/{source}",)))
    assert all(outages.deadline(0, SECOND, [f"/{name}"], 9 * SECOND) > 9 * SECOND for name in sources[::50])

    for source in sources:
        outages.mark(OutageMark(2, source, ended=True))
    assert len(outages.recent) == MAX_ENDED
