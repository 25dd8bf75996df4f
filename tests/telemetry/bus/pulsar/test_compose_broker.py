"""The broker's settings in docker-compose.yml, which the tests' broker has too."""

from contextlib import closing, suppress

import pulsar
import pytest

from telemetry.bus.pulsar.sender import Outgoing
from telemetry.topic_names import EVENTS_TOPIC, PULSAR_PREFIX, pulsar_name
from tests.telemetry.bus.reading import bodies_from

pytestmark = pytest.mark.cluster


@pytest.fixture
def pulsar_url(pulsar_url, own_pulsar):
    return own_pulsar.url


def test_a_message_that_is_sent_again_is_read_once(pulsar_bus, producer_for, topic):
    for numbers in ([0, 1], [1, 2]):
        with closing(producer_for(topic, producer_name="robot")) as producer:
            for number in numbers:
                producer.send(b"%d" % number, sequence_id=number)
    reader = pulsar_bus.reader({})
    reader.follow([topic])
    assert bodies_from(reader) == [b"0", b"1", b"2"]


def test_no_event_is_taken_for_a_repeat(pulsar_bus):
    """They are batched by device, and so do not go out in the order of their sequence numbers."""
    with closing(pulsar_bus.broker.connect()) as client:
        consumer = client.subscribe(PULSAR_PREFIX + pulsar_name(EVENTS_TOPIC), pulsar_bus.broker.subscription)
        pulsar_bus.publish_events(Outgoing(b"%d" % n, {}, f"device {n % 7}") for n in range(500))
        received = []
        with suppress(pulsar.Timeout):
            while len(received) < 500:
                received.append(int(consumer.receive(10_000).data()))
        consumer.unsubscribe()
    assert sorted(received) == list(range(500))


def test_what_was_read_is_kept_for_two_days(own_pulsar, producer_for, topic):
    producer_for(topic).send(b"1")
    path = f"persistent/public/default/{pulsar_name(topic)}/retention?applied=true"
    kept = own_pulsar.admin("GET", path).json()
    assert (kept["retentionTimeInMinutes"], kept["retentionSizeInMB"]) == (2 * 24 * 60, -1)
