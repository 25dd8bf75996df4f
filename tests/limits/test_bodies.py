import gzip
import tracemalloc

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_collection.firing.last_values import MAX_FIELDS
from telemetry import payloads
from telemetry.models import LastValues, RejectedMessage, Topic
from tests.cacher.test_publishing import post

NDJSON = "application/x-ndjson"


@pytest.mark.parametrize(
    ("start", "repeated", "count", "end", "content_type", "cause"),
    [
        (b"[", b"{},", 2_000_000, b"{}]", "application/json", "1,000,000 objects"),
        (b'{"a":[', b"[],", 2_000_000, b"1]}", NDJSON, "1,000,000 objects"),
        (b'{"a":[', b"1,", 5_000_000, b"1]}", "application/json", "5,000,000 values"),
        (b"[", b"1,", 500_000, b"1]", "application/json", "500,000 messages"),
        (b"", b"{}\n", 2_000_000, b"", NDJSON, "500,000 lines"),
    ],
)
def test_a_small_body_that_would_fill_memory_is_refused(
    api, start, repeated, count, end, content_type, cause
):
    body = gzip.compress(start + repeated * count + end, 1)
    post(api, b"{}")
    tracemalloc.start()
    try:
        answer = post(api, body, content_type=content_type, **{"Content-Encoding": "gzip"})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert answer.status_code == 413 and cause in answer.json()["detail"]
    assert peak < 80 * 2**20


@given(st.lists(st.text('\\",[{a')), st.integers(0, 4))
def test_only_what_is_outside_strings_is_counted(texts, spare):
    body = orjson.dumps([texts, *[[]] * spare])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(payloads, "MAX_CONTAINERS", 4)
        if spare <= 2:
            assert payloads.parse_json(body)[0][0] == texts
        else:
            with pytest.raises(payloads.TooLargeError):
                payloads.parse_json(body)


def test_a_line_that_the_cacher_would_find_too_deep_is_not_accepted(api):
    deep = '{"x":' + "[" * 99 + "]" * 99 + "}"
    answer = post(api, f'{{"t": 1}}\n{deep}', content_type=NDJSON)
    assert answer.status_code == 400 and "deep" in answer.json()["detail"]


def test_a_topic_that_the_cacher_would_reject_is_not_accepted(api, monkeypatch):
    Topic.objects.create(name="/a/b")
    monkeypatch.setattr("gateways.limits._known", (0, {}))
    answer = post(api, "{}", "a_b")
    assert answer.status_code == 400 and "Rename one" in answer.json()["detail"]


def test_a_body_of_bad_messages_is_counted_whole_and_listed_in_part(api, cacher):
    post(api, orjson.dumps([{"t": 1}, *[1] * 5000]))
    cacher.step()
    assert (Topic.objects.get().rejected, RejectedMessage.objects.count()) == (5000, 1000)


def test_only_the_last_fields_of_a_huge_message_stay_in_memory(api, cacher):
    post(api, orjson.dumps({f"f{n}": n for n in range(10_000)}))
    cacher.step()
    assert len(orjson.loads(LastValues.objects.get().values)) == MAX_FIELDS
    found = api.get("/query", {"q": 'SELECT f0 FROM "/m"'}).json()
    assert found["results"][0]["series"][0]["values"][0][1] == 0
