import time

import pytest

from cacher.live import Cacher
from infrastructure.times import SECOND


@pytest.fixture
def cacher(db):
    cacher = Cacher()
    assert cacher.start()
    yield cacher
    cacher.close()


@pytest.fixture
def wait(monkeypatch):
    """Moves a wall clock that otherwise stands still."""
    now = [time.time_ns()]
    monkeypatch.setattr(time, "time_ns", lambda: now[0])

    def wait(seconds):
        now[0] += seconds * SECOND

    return wait
