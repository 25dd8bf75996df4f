"""Names and sizes that could leave the cacher unable to commit, or to start."""

import orjson

from cacher.live import storage
from streams.factories import StreamFactory
from streams.models import Stream
from telemetry.bus.intake import publish
from telemetry.models import LastValues, Topic
from tests.cacher.test_odd_messages import SCATTERED


def test_the_longest_topic_can_have_the_longest_device(cacher, api):
    answers = [api.post(f"/api/publish/{SCATTERED[-size:]}", {"device": SCATTERED}) for size in (149, 199)]
    cacher.step()
    assert [answer.status_code for answer in answers] == [202, 400]
    assert LastValues.objects.get().device == SCATTERED


def test_a_topic_keeps_its_values_when_renamed_to_another_spelling_of_its_pulsar_name(cacher):
    publish("/a/b", {"old": 1})
    cacher.step()
    topic = Topic.objects.get()
    topic.name = "/a_b"
    topic.save()
    publish("/a_b", {"new": 2})
    cacher.step()
    cacher.stop()
    assert cacher.start()
    assert list(LastValues.objects.values_list("topic", "values")) == [("/a_b", '{"old":1,"new":2}')]


def test_large_values_under_new_keys_do_not_pile_up(cacher, monkeypatch):
    monkeypatch.setattr(storage, "MAX_VALUES_SIZE", 350)
    publish("/camera", [{f"frame {number}": "x" * 100} for number in range(8)])
    cacher.step()
    assert list(orjson.loads(LastValues.objects.get().values)) == ["frame 6", "frame 7"]


def test_a_stream_finds_a_numeric_device_by_its_text(cacher):
    for name, select, rest in [("f", "v", ""), ("w", "sum(v)", "GROUP BY time(1m)")]:
        query = f"SELECT {select} FROM \"/m\" WHERE device = '7' {rest}"
        StreamFactory(statement=f'CREATE STREAM {name} INTO "/{name}" ON {query}')
    publish("/m", [{"device": device, "v": 1} for device in (7, "7", 8)])
    cacher.step()
    assert [stream.points for stream in Stream.objects.all()] == [2, 2]
