"""Each case writes as a later release would, and reads as this one. Other formats are tested with their owners."""

from contextlib import closing, contextmanager
from unittest import mock

import pytest

from cacher.live import Cacher
from generators.live import entries as unsent
from infrastructure.errors import InputError
from telemetry.bus.connection import get_bus
from telemetry.bus.intake import publish_entries
from telemetry.bus.log import LogBus
from telemetry.line_protocol.entries import entries_of
from telemetry.line_protocol.parsing import parse_lines
from telemetry.models import RejectedMessage


def later(module):
    return mock.patch(f"{module}.FORMAT", 2)


@contextmanager
def refused():
    with pytest.raises(InputError, match="Upgrade"):
        yield


def step():
    with closing(Cacher()) as cacher:
        cacher.start()
        cacher.step()


def test_points_stop_the_cacher_and_stay_on_the_bus(db):
    with later("telemetry.line_protocol.entries"):
        publish_entries(entries_of(parse_lines(b"m v=1 1", "db")))
    with refused():
        step()
    assert get_bus().backlog() and not RejectedMessage.objects.exists()


def test_the_log(tmp_path):
    with closing(LogBus(tmp_path / "log")) as bus, closing(bus.connect()) as file:
        file.execute("PRAGMA user_version = 99")
    with refused():
        LogBus(tmp_path / "log")


def test_a_generators_unsent_messages():
    with later("generators.live.entries"):
        packed = unsent.pack([])
    with refused():
        unsent.unpack(packed)
