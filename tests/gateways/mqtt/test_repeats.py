"""No message fires twice, and equal messages each fire. Against a real mosquitto and the cacher."""

import io

import pytest

from gateways.mqtt import receiver
from gateways.mqtt.connection import Connection
from gateways.mqtt.entries import Stamper
from gateways.mqtt.inbox import Inbox
from gateways.mqtt.models import Broker, Receipt
from gateways.mqtt.packets import Received
from gateways.mqtt.retained import Seen
from gateways.mqtt.subscription import SubscriptionRule
from infrastructure.times import EARLIEST, NEVER
from telemetry.bus.contract import BusUnavailableError
from telemetry.bus.intake import publish_entries
from telemetry.history.compaction import compact
from telemetry.history.export import write_envelopes
from telemetry.history.models import Kind, StoredChunk
from telemetry.history.replay import replay
from telemetry.messages import Batch
from telemetry.models import LastValues
from tests.gateways.mqtt.replays import read_envelopes

TEMP = "fleet/r7/temp"


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_redelivery_fires_nothing_and_an_equal_message_does(pipeline, mosquitto, monkeypatch, protocol):
    pipeline.connect(mosquitto, protocol=protocol)
    with monkeypatch.context() as patch:
        patch.setattr(Connection, "acknowledge", lambda *_: None)
        patch.setattr(receiver, "PING_SECONDS", 1000)  # its answer would vouch for those acknowledgements
        pipeline.restart()
        pipeline.until_state(Broker.objects.get(), "connected")
        mosquitto.publish(TEMP, 1, 1)
        pipeline.until(lambda: len(pipeline.values) == 2)
        pipeline.stop()
    mosquitto.publish(TEMP, 1, 2)
    mosquitto.restart()
    pipeline.restart_cacher()
    pipeline.start()
    pipeline.until_value(2)

    assert pipeline.values == [1, 1, 1, 2]
    monkeypatch.setattr(receiver, "RESENDING_SECONDS", 0)
    pipeline.until(lambda: not Receipt.objects.exists())


@pytest.mark.parametrize("qos", [0, 1])
def test_a_batch_that_the_bus_stored_without_saying_so_fires_once(pipeline, mosquitto, monkeypatch, qos):
    def store_and_fail_once(entries):
        publish_entries(entries)
        if entries[0].kind == "json" and failures:
            raise failures.pop()

    failures = [BusUnavailableError("Pulsar gave no receipt.")]
    pipeline.connect(mosquitto)
    monkeypatch.setattr(receiver, "publish_entries", store_and_fail_once)
    mosquitto.publish(TEMP, 1, 1, 2, qos=qos)
    pipeline.until(lambda: not failures)
    mosquitto.publish(TEMP, 3)
    pipeline.until_value(3)

    assert pipeline.values == [1, 1, 2, 3]


@pytest.mark.parametrize("commits_each", [False, True])
@pytest.mark.parametrize(
    ("before", "fired"),
    [
        (["press"], ["press"]),
        (["press", "heartbeat"], ["press", "press"]),
        (["press", "release"], ["press", "release", "press"]),
        ([], ["press"]),
    ],
)
def test_a_broker_that_reuses_numbers_loses_no_equal_message(pipeline, before, fired, commits_each):
    def send(stamper, payload, is_resent=False):
        message = Received(TEMP, payload.encode(), qos=1, number=1, is_resent=is_resent)
        publish_entries([*map(stamper.stamped, inbox.entries([message], Seen()))])

    inbox, first = Inbox([SubscriptionRule("fleet/{device}/temp")], {}), Stamper("depot")
    for step in before:
        if step == "heartbeat":
            publish_entries([first.heartbeat([], first.serial, False)])
        else:
            send(first, step)
        if commits_each:
            pipeline.cacher.step()
    for _ in range(2):
        send(Stamper("depot"), "press", is_resent=True)
    pipeline.cacher.step()

    assert pipeline.values == fired


def test_a_retained_press_sets_the_value_and_fires_nothing_live_or_replayed(pipeline, mosquitto, tmp_path):
    def flags(items):
        batches = [item for item in items if isinstance(item, Batch)]
        return [(payload["value"], batch.retained) for batch in batches for payload in batch.payloads]

    mosquitto.publish("fleet/r1/temp", "old", retain=True)
    pipeline.connect(mosquitto)
    pipeline.until(LastValues.objects.filter(device="r1").exists)
    for press in range(10):
        mosquitto.publish(TEMP, press, retain=True)
        pipeline.until_value(press)
    compact(StoredChunk.objects.filter(kind=Kind.SENT).first().topic_key, Kind.SENT, NEVER)
    write_envelopes(exported := io.BytesIO(), None, EARLIEST, NEVER)

    assert pipeline.values == list(range(10)) and StoredChunk.objects.filter(kind=Kind.SENT).count() == 1
    assert flags(replay(None)) == [("old", True), *((press, False) for press in range(10))]
    assert flags(read_envelopes(exported, tmp_path)) == flags(replay(None))
