import secrets

import pytest

from telemetry.topic_names import PULSAR_PREFIX, pulsar_name


@pytest.fixture
def pulsar_bus(pulsar_url, db):
    from telemetry.bus.pulsar import PulsarBus
    from telemetry.bus.pulsar.broker import Broker

    bus = PulsarBus(Broker.from_environment(pulsar_url))
    bus._readers = set()  # so that those which a test lets go of are closed too
    yield bus
    bus.close()


@pytest.fixture
def topic():
    """A topic that no other test uses."""
    return f"/test/{secrets.token_hex(4)}"


@pytest.fixture
def producer_for(pulsar_bus):
    """A user's own producer."""
    client = pulsar_bus.broker.connect()
    yield lambda topic, **options: client.create_producer(PULSAR_PREFIX + pulsar_name(topic), **options)
    client.shutdown()
