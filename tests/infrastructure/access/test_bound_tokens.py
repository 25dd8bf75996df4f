"""Tokens that are bound to a device or a topic, on every way in."""

import gzip
import io
import json
import random
from unittest.mock import ANY

import pytest
from django.core.management import call_command
from django.test import RequestFactory

from cacher.engine import Engine
from cacher.live.decoding import decode
from cacher.live.storage import load_rules
from config.publish_fast_path import ShortWayHandler
from data_collection.factories.factories import TopicFactory
from gateways import binding, limits
from infrastructure.access.models import Token
from infrastructure.errors import InputError
from streams.influx.models import Database
from telemetry.bus.connection import get_bus
from telemetry.messages import Batch
from telemetry.models import Topic
from tests.support.effort import EFFORT

pytestmark = pytest.mark.django_db


def token(*options):
    call_command("token", "truck", *options, stdout=(printed := io.StringIO()))
    return printed.getvalue().strip()


@pytest.fixture(params=["django", "fast path"])
def post(request, client, monkeypatch):
    """As t1 under /truck, unless another `secret` is given."""
    own, handler = token("--device", "t1", "--topic", "/truck/"), ShortWayHandler()
    monkeypatch.setattr("django.db.connection.close_if_unusable_or_obsolete", lambda: None)

    def post(path, body, secret=own, content_type="application/json", **headers):
        binding._stored.cache_clear()
        body = body if isinstance(body, str | bytes) else json.dumps(body)
        sent = {"content_type": content_type, "HTTP_AUTHORIZATION": f"Token {secret}", **headers}
        if request.param == "django":
            return client.post(path, body, **sent)
        return handler.respond(RequestFactory().post(path, body, **sent).environ)

    return post


def on_the_bus():
    reader = get_bus().reader({})
    try:
        return reader.read(0).arrivals
    finally:
        reader.close()


def devices_heard():
    """As the engine reads them."""
    engine = Engine(load_rules())
    for item in decode(on_the_bus()):
        engine.feed(item)
    batches = [one for one in engine.take_effects().accepted if isinstance(one, Batch)]
    return [device for batch in batches for device in batch.devices]


STATUS, V1, V2 = "/api/publish/truck/status", "/write?db=truck", "/api/v2/write?bucket=truck"
BY_ID = {"device_field": "id"}
LINES = {"content_type": "application/x-ndjson"}
GZIP = {"HTTP_CONTENT_ENCODING": "gzip"}


@pytest.mark.parametrize(
    ("topic", "path", "own", "others", "headers"),
    [
        (BY_ID, STATUS, {"id": "t1", "device": "t2"}, [{"id": "t2", "device": "t1"}, {}, {"id": ["t1"]}], {}),
        (BY_ID, STATUS, [{"id": "t1"}], [[{"id": "t1"}, {"id": "T1"}], [{"id": "t1"}, 7]], {}),
        (BY_ID, STATUS, '{"id": "t2", "id": "t1"}', ['{"id": "t1", "id": "t2"}'], {}),
        (BY_ID, STATUS, '{"id": "t1"}\n', ['{"id": "t1"}\n{"id": "t2"}'], LINES),
        (BY_ID, STATUS, gzip.compress(b'{"id": "t1"}', mtime=0), [gzip.compress(b'{"id": "t2"}')], GZIP),
        ({"device_field": "a.b"}, STATUS, {"a": {"b": "t1"}}, [{"a": {"b": "t1"}, "a.b": "t2"}], {}),
        (BY_ID | {"each": "r"}, STATUS, {"id": "t1", "r": [{}]}, [{"id": "t1", "r": [{}, {"id": "t2"}]}], {}),
        ({"each": "*"}, STATUS, {"t1": {"v": 1}}, [{"t1": {}, "t2": {"device": "t1"}}], {}),
        (None, STATUS, {"robot": "t1"}, [{"robot": "t2"}, {"id": "t1"}, {"device": "t1", "robot": "t2"}], {}),
        *(
            (
                BY_ID,
                path,
                "status,id=t1 v=1",
                ["status,id=t1 v=1\nstatus,id=t2 v=1", "status v=1", "b,id=t1 v=1"],
                {},
            )
            for path in (V1, V2)
        ),
    ],
    ids=lambda value: "bytes" if isinstance(value, bytes) else None,
)
def test_it_publishes_only_as_its_device(post, topic, path, own, others, headers):
    if topic:
        TopicFactory(name="/truck/status", **topic)
    for body in others:
        answer = post(path, body, **headers)
        assert answer.status_code == 403 and b"only as" in answer.content, body
    assert on_the_bus() == []
    assert post(path, own, **headers).status_code in (202, 204)
    assert devices_heard() == ["t1"]


def test_it_publishes_only_on_its_topic(post):
    for topic in ("trucks", "truck_status", "other/truck", "_trucks_a", "tidegate/events", "a://b"):
        assert post(f"/api/publish/{topic}", {"device": "t1"}).status_code == 403
        assert post(f"/api/publish/{topic}", "{broken").status_code == 403
    only_there = token("--topic", "truck/status")
    assert post(V1, "status,a=b v=1\nother,a=b v=1", only_there).status_code == 403
    assert post("/api/v2/write?bucket=truck/week", "status v=1", only_there).status_code == 403
    assert post(V1, "other broken", only_there).status_code == 400
    assert on_the_bus() == []
    for topic in ("truck", "truck/a/b/", "_truck_c"):
        assert post(f"/api/publish/{topic}", {"device": "t1"}).status_code == 202
    assert post(STATUS, {"device": "anyone"}, only_there).status_code == 202


def test_a_topic_whose_messages_count_for_every_device_is_closed_to_it(post):
    TopicFactory(name="/truck/weather", device_field="none")
    TopicFactory(name="/truck/status", device_field="")
    Topic.objects.update(messages=5)
    assert b"is shared" in post("/api/publish/truck/weather", {"device": "t1"}).content
    assert b"Set the device_field" in post(STATUS, {"device": "t1"}).content
    assert on_the_bus() == []


def test_what_waits_on_the_bus_for_a_new_topic_cannot_make_it_speak_for_all(post):
    post(STATUS, [{"v": 1}] * 3, token("--scope", "publish"))
    assert post(STATUS, [{"robot": "t1"}, {"robot": "t2"}]).status_code == 403 and not Topic.objects.exists()
    assert post(STATUS, {"robot": "t1", "v": 2}).status_code == 202
    assert devices_heard() == ["t1"]


def test_a_point_stays_its_own_if_the_topic_gets_a_device_field_while_it_waits(post):
    secret = token("--device", "host=a")
    assert post(V1, 'status,host=a robot="t2"', secret).status_code == 204
    assert post(STATUS, {"robot": "host=a"}, secret).status_code == 202
    Topic.objects.update_or_create(name="/truck/status", defaults={"device_field": "robot"})
    assert devices_heard() == ["host=a"]


def test_it_makes_no_topic_that_is_refused(post, monkeypatch):
    secret = token("--device", "t1")
    assert post("/api/publish/tidegate/own", {"device": "t1"}, secret).status_code == 400
    monkeypatch.setattr(limits, "_reasons", lambda topic: ("No room.", None))
    assert post(STATUS, {"device": "t1"}).status_code == 429 and not Topic.objects.exists()


def test_with_no_device_field_a_points_device_is_its_series(post):
    secret = token("--device", "host=a")
    assert post(V1, "cpu,host=a,cpu=0 v=1", secret).status_code == 403
    assert post(V1, "cpu,host=b v=1", secret, HTTP_USER_AGENT="Telegraf/1.30").status_code == 503
    assert post(V1, "cpu,host=a v=1", secret).status_code == 204
    assert devices_heard() == ["host=a"]


@pytest.mark.long
@pytest.mark.parametrize("seed", range(EFFORT))
def test_whatever_it_gets_through_the_engine_reads_as_its_own(post, seed):
    chance, names = random.Random(seed), ["device", "robot", "id", "r", "host", "t1", "t2", "r.device"]

    def value(depth):
        kind = chance.randrange(6 if depth else 4)
        if kind < 4:
            return chance.choice(["t1", "t1", "t1", "t1", "t2", None, 7])
        return message(depth - 1) if kind == 4 else [message(depth - 1) for _ in range(chance.randint(1, 2))]

    def message(depth):
        return {name: value(depth) for name in chance.sample(names, chance.randint(1, 2))}

    for number, (field, each) in enumerate((a, b) for a in ("", "id", "r.device") for b in ("", "r", "*")):
        TopicFactory(name=f"/truck/{number}", device_field=field, each=each)
    answers = [post(f"/api/publish/truck/{chance.randrange(9)}", message(2)).status_code for _ in range(200)]
    assert set(answers) == {202, 403} and set(devices_heard()) == {"t1"}


def test_one_device_cannot_use_up_anothers_idempotency_key(post):
    for device in ("t1", "t2", "t1"):
        post(STATUS, {"device": device}, token("--device", device), HTTP_IDEMPOTENCY_KEY="1")
    first, second, again = (one.entry.key for one in on_the_bus())
    assert first == again != second


def test_it_makes_no_event_pose_token_or_other_database(client):
    header = {"HTTP_AUTHORIZATION": f"Token {token('--device', 't1', '--topic', '/truck/status')}"}
    for path in (
        "/api/events/",
        "/api/poses/",
        "/api/tokens/",
        "/api/uploads/",
        "/query?q=CREATE DATABASE other",
    ):
        assert client.post(path, {"device": "t1"}, **header).status_code == 403
    assert client.post("/query?q=CREATE DATABASE truck", **header).status_code == 200
    assert [row.name for row in Database.objects.all()] == ["truck"]


def test_an_unbound_token_costs_no_look_at_the_topic(post, monkeypatch):
    monkeypatch.setattr(binding, "Topic", None)
    secret = token("--scope", "publish")
    assert [post(STATUS, {}, secret).status_code, post(V1, "a v=1", secret).status_code] == [202, 204]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--device", ""], "--device is empty"),
        (["--device", "t1", "--scope", "admin"], "Only a token with the scope publish"),
        (["--topic", "/truck/#"], "Those below it are included"),
        (["--topic", "/"], "like /truck"),
    ],
)
def test_a_binding_that_would_not_hold_is_refused(options, said):
    with pytest.raises(InputError, match=said):
        token(*options)
    assert not Token.objects.exists()


def test_the_admin_binds_a_token(admin_client):
    form = {"name": "t1", "scope": "read", "device": "t1", "topic": "truck/"}
    assert "Only a token with the scope" in admin_client.post("/admin/access/token/add/", form).text
    assert "tg_" in admin_client.post("/admin/access/token/add/", form | {"scope": "publish"}).text
    assert list(Token.objects.values_list("device", "topic")) == [("t1", "/truck")]


def test_the_api_makes_lists_and_revokes_only_bound_tokens(api, api_with, client, user_with):
    made = api.post("/api/tokens/", {"name": "t1", "device": "t1", "topic": "/truck/"}).json()
    header = {"HTTP_AUTHORIZATION": f"Token {made['token']}", "content_type": "application/json"}
    assert client.post("/api/publish/other", {"device": "t1"}, **header).status_code == 403
    assert api.get("/api/tokens/").json()["results"] == [made | {"token": None, "last_used": ANY}]
    for wider in ({}, {"device": " "}, {"device": "t1", "scope": "admin"}):
        assert api.post("/api/tokens/", {"name": "wide"} | wider).status_code == 400
    assert api.delete(f"/api/tokens/{Token.objects.get(scope='admin').pk}/").status_code == 404
    assert api.patch(made["url"], {"device": ""}).status_code == 405
    client.force_login(user_with("editor"))
    assert client.get("/api/tokens/").status_code == api_with("read").get("/api/tokens/").status_code == 403
    assert api.delete(made["url"]).status_code == 204 and not Token.objects.filter(device="t1")
