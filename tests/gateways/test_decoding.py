"""From what a gateway puts on the bus to what the engine is given."""

import orjson
import pytest

from cacher.live import decoding
from infrastructure.errors import InputError
from telemetry.bus.contract import Arrival, MessageRun
from telemetry.bus.intake import checked_entry, json_entry
from telemetry.messages import Rejection
from telemetry.payloads import parse_each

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


@pytest.mark.parametrize(
    "odd", [b'{"x": 2.50}', b'{"x": NaN}', b'{"x": 123456789012345678901}', b"[1, 2]", b"1, 2", b"", DEEP]
)
def test_a_producers_bytes_are_kept_only_where_they_are_its_messages(odd):
    bodies = [b'{"x": "%b"}' % (b"a" * 300), odd, b'{"x": 3}']
    inputs = decoding.decode([MessageRun("/a", bodies, [5, 6, 7])])
    batches = [item for item in inputs if not isinstance(item, Rejection)]
    expected = [value for value in parse_each(bodies) if not isinstance(value, InputError)]
    assert [payload for batch in batches for payload in batch.payloads] == expected
    assert all(orjson.loads(batch.body) == batch.payloads for batch in batches if batch.body)
    assert bool(batches[0].body) == (odd in (b'{"x": 2.50}', b"[1, 2]"))
