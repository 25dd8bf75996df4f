"""From what a gateway puts on the bus to what the engine is given."""

import orjson
import pytest

from cacher.live import decoding
from telemetry.bus.contract import Arrival, MessageRun
from telemetry.bus.intake import checked_entry, json_entry
from telemetry.messages import Rejection

DEEP = b'{"a":%b}' % (b"[" * 200 + b"]" * 200)


def test_a_checked_entry_is_not_checked_again(monkeypatch):
    monkeypatch.setattr(decoding, "parse_json", None)
    [batch] = decoding.decode([Arrival(checked_entry("/a", b'[{"x": 1}]'), 5)])
    assert (batch.payloads, batch.body) == ([{"x": 1}], b'[{"x": 1}]')


@pytest.mark.parametrize("arrival", [Arrival(json_entry("/a", DEEP), 5), MessageRun("/a", [DEEP], [5])])
def test_any_other_body_is_checked(arrival):
    [rejection] = decoding.decode([arrival])
    assert isinstance(rejection, Rejection)
    assert "nests more than" in rejection.reason


def test_joined_batches_keep_their_bytes():
    bodies = [b' {"x": 1.50}\n', b"[ ]", b'[{"x": NaN}, [2]]', b"7", b'\t[{"x": 3}] ']
    [batch] = decoding.decode([Arrival(json_entry("/a", body), 5) for body in bodies])
    assert batch.payloads == [{"x": 1.5}, {"x": None}, [2], 7, {"x": 3}] == orjson.loads(batch.body)
    assert b"1.50" in batch.body
