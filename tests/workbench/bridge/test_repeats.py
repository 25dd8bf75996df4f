"""From the spool to the cachers' commits, with answers that never arrive."""

from contextlib import closing

import orjson
import pytest

from cacher.live.decoding import decode, topics_in
from cacher.live.idempotency import forget_old_keys
from cacher.models import Heartbeat, SeenKey
from data_collection.models import Event
from infrastructure.times import DAY, HOUR, SECOND
from telemetry.bus.contract import Arrival, Entry
from telemetry.bus.pulsar import entries
from telemetry.messages import Batch
from telemetry.models import Topic
from tests.cacher.test_shard_simulation import apply, shards  # noqa: F401
from workbench.bridge import api as bridge_api
from workbench.bridge.protocol import PATH, block_lines
from workbench.bridge.spool import Spool
from workbench.publishing.parts import LeftOut, parts_of

RULES = {
    "topics": {name: {"device_field": "device", "time_field": "time"} for name in ("/a", "/b")},
    "triggers": [
        {"key": "ahead", "variables": {"a": "/a.v", "b": "/b.v"}, "condition": "a > b", "fire": "once"}
    ],
}


@pytest.mark.parametrize("device_shards", [0, 2])
def test_a_message_takes_effect_once_however_long_the_cut(shards, api, tmp_path, monkeypatch, device_shards):  # noqa: F811
    for name in ("cacher.live.idempotency.NEWEST_KEYS_KEPT", "workbench.bridge.spool.MAX_BLOCKS"):
        monkeypatch.setattr(name, 3)
    bridge_api.plan_at.cache_clear()
    apply(RULES, tmp_path)
    shards.settle(device_shards=device_shards)

    def write():
        turns = enumerate([("/b", 1), ("/a", 2), ("/b", 3), ("/a", 0)])
        batches = [Batch(topic, [(shards.now + place, {"v": v})], 0) for place, (topic, v) in turns]
        spool.add(block_lines(spool.new_key(), "r1", False, list(parts_of(batches, "", LeftOut()))), 4)

    def send(then_wait):
        request = spool.oldest()
        answer = api.post(
            PATH, request.body, content_type="application/x-ndjson", HTTP_CONTENT_ENCODING="gzip"
        )
        assert answer.json() == {"refused": []}
        shards.now += then_wait
        shards.settle()
        Heartbeat.objects.update(read_up_to=shards.now)
        forget_old_keys()
        return request

    with closing(Spool(tmp_path / "spool", 2**20)) as spool:
        for _ in range(3):
            write()
            spool.remove(send(SECOND))
        for cut in (HOUR, 400 * DAY, HOUR, 400 * DAY):  # each answer is lost, and each try has more
            write()
            send(cut)
        while spool.count:
            spool.remove(send(2 * DAY))
    assert len(shards.numbers()) == 1 + device_shards
    assert dict(Topic.objects.filter(name__in=["/a", "/b"]).values_list("name", "messages")) == {
        "/a": 14,
        "/b": 14,
    }
    assert Event.objects.count() == 7 and SeenKey.objects.count() == 3


def test_a_block_that_is_too_large_for_pulsar_goes_in_halves(monkeypatch):
    monkeypatch.setattr(entries, "MAX_BODY_SIZE", 50)
    turns = [["/a" if number % 2 else "/b", [{"v": number}]] for number in range(6)]
    arrivals = [
        Arrival(part, 1) for part in entries.parts_of(Entry("", orjson.dumps(turns), "topics", "s:1"))
    ]
    assert len({one.entry.key for one in arrivals}) == 4 and topics_in(arrivals) >= {"/a", "/b"}
    assert [[batch.topic, batch.payloads] for batch in decode(arrivals)] == turns
