import pytest

from cacher.live import Cacher
from telemetry.bus.intake import publish


@pytest.fixture
def send(db):
    """`send(topic, *payloads)` returns once a real cacher has taken them."""
    cacher = Cacher()
    assert cacher.start()

    def send(topic, *payloads, origin=None):
        publish(topic, list(payloads), origin=origin)
        while cacher.step():
            pass

    yield send
    cacher.close()
