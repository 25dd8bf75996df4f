import gzip
import json

import pytest

from data_collection.factories import factories
from data_collection.models import Event
from telemetry.bus import intake
from telemetry.history.replay import replay
from telemetry.models import RejectedMessage, Topic


@pytest.fixture(autouse=True)
def hot(db):
    variable = factories.ConditionVariableFactory(variable="t : /m.t")
    return factories.TriggerFactory(key="hot", condition="t > 90", condition_variables=[variable])


def post(api, body, topic="m", content_type="application/json", **headers):
    return api.post(f"/api/publish/{topic}", body, content_type=content_type, headers=headers)


@pytest.mark.parametrize(
    ("body", "content_type", "count"),
    [
        ('{"t": 95}', "application/json", 1),
        ('{"t": 95}', "application/x-www-form-urlencoded", 1),  # as from a bare `curl -d`
        ('\ufeff[{"t": 95}, {"t": 5}]', "application/json", 2),
        ('{"t": 95}\r\n\r\n{"t": 5}\r\n', "application/x-ndjson", 2),
        ('[{"t": NaN}, {"t": Infinity}, {"t": 95, "n": 99999999999999999999999}]', "application/json", 3),
        ('[{"t": 95, "note": "\\u0000"}]', "application/json", 1),
    ],
)
def test_a_message_becomes_an_event(api, cacher, body, content_type, count):
    answer = post(api, body.encode(), content_type=content_type)
    assert (answer.status_code, answer.json()) == (202, {"accepted": count})
    cacher.step()
    [event] = api.get("/api/events/").json()["results"]
    assert (event["trigger_key"], event["device"], event["values"]) == ("hot", None, {"t": 95})
    assert Topic.objects.get(name="/m").messages == count


@pytest.mark.parametrize(
    ("body", "content_type", "cause"),
    [
        (b"", "application/json", "not JSON"),
        (b'{"t": 95', "application/json", "line 1, column 9"),
        (b"95", "application/json", "Send an object"),
        (b'{"t": 95}\n{"t": 96}', "application/json", "x-ndjson"),
        (b'{"t": 95}\n{"t": }', "application/x-ndjson", "Line 2"),
        (b'{"t": 95},{"t": 96}', "application/x-ndjson", "Line 1"),
        (b'{"t": "\xff"}', "application/json", "UTF-8"),
        (b'{"t": "\\ud800"}', "application/json", "UTF-8"),
        (b'{"t":' * 101 + b"1" + b"}" * 101, "application/json", "100 deep"),
        (b"[" * 100_000, "application/json", "100 deep"),
        (b"[]" * 200 + b"],[" + b"[]", "application/json", "not JSON"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_a_bad_body_is_refused_and_listed(api, cacher, body, content_type, cause):
    answer = post(api, body, content_type=content_type)
    assert answer.status_code == 400
    assert cause in answer.json()["detail"]
    cacher.step()
    assert not list(replay(None))
    assert RejectedMessage.objects.values_list("topic", "reason").get() == ("/m", answer.json()["detail"])


def test_the_deepest_message_allowed_commits(api, cacher):
    assert post(api, '{"t":95,"x":' + "[" * 99 + "]" * 99 + "}").status_code == 202
    cacher.step()
    assert Event.objects.count() == 1


def test_a_bad_message_is_listed_and_the_rest_go_on(api, cacher):
    post(
        api,
        json.dumps(
            [{"device": "a", "t": 95}, 7, {"t": 95}, {"device": [], "t": 95}, {"device": "b", "t": 95}]
        ),
    )
    cacher.step()
    assert sorted(Event.objects.values_list("device", flat=True)) == ["a", "b"]
    reasons = list(RejectedMessage.objects.order_by("id").values_list("reason", flat=True))
    assert ["JSON object" in reasons[0], 'lacks "device"' in reasons[1], "names no device" in reasons[2]] == [
        True
    ] * 3


def test_a_repeated_key_takes_effect_once_even_after_a_restart(api, cacher):
    for _ in range(2):
        post(api, '{"t": 95}', **{"Idempotency-Key": "k"})
    cacher.step()
    cacher.stop()
    cacher.start()
    assert post(api, '{"t": 95}', **{"Idempotency-Key": "k"}).status_code == 202
    post(api, '{"t": 96}', **{"Idempotency-Key": "other"})
    cacher.step()
    assert [event.values for event in Event.objects.order_by("id")] == [{"t": 95}, {"t": 96}]


def test_gzip_is_unpacked_up_to_the_limit(api):
    assert post(api, gzip.compress(b'{"t": 95}'), **{"Content-Encoding": "gzip"}).status_code == 202
    assert post(api, gzip.compress(b" " * 2**26, 1), **{"Content-Encoding": "gzip"}).status_code == 413
    assert post(api, b'{"t": 95}', **{"Content-Encoding": "gzip"}).status_code == 400


@pytest.mark.parametrize(
    "topic", ["tidegate/events", "_tidegate_events", "tidegate_events", "/tidegate/events/"]
)
def test_nobody_else_publishes_events(api, topic):
    assert post(api, "{}", topic).status_code == 400


def test_two_topics_with_one_pulsar_name_do_not_mix(api, cacher):
    post(api, '{"t": 1}', "a/b")
    post(api, '{"t": 2}', "a_b")
    cacher.step()
    assert "Rename one" in RejectedMessage.objects.get(topic="/a_b").reason
    assert Topic.objects.get(name="/a/b").messages == 1


def test_publishing_needs_the_publish_scope(client, api_with):
    assert post(client, "{}").status_code == 401
    assert post(api_with("read"), "{}").status_code == 403
    assert post(api_with("publish"), "{}").status_code == 202


def test_a_long_backlog_pushes_back(api, monkeypatch):
    assert post(api, '{"t": 1}').status_code == 202
    monkeypatch.setattr(intake, "MAX_BACKLOG", 5)
    monkeypatch.setattr(intake, "_backlog", (None, 0, 0))
    answer = post(api, '{"t": 1}')
    assert (answer.status_code, answer.headers["Retry-After"]) == (503, "2")
