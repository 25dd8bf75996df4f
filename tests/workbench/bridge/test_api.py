import orjson
import pytest
from rest_framework.test import APIClient

from gateways import binding, limits
from infrastructure.access.models import Token
from infrastructure.times import YEAR_2000, parse_duration, to_iso
from telemetry.models import Topic
from tests.workbench.trials.conftest import apply
from workbench.bridge import api as bridge_api
from workbench.bridge.protocol import PATH, UNREADABLE, Heading

RULES = """
topics: {/b: {device_field: robot, time_field: t_ms}, /shared: {device_field: none}}
streams: ['CREATE STREAM s INTO "/mean" ON SELECT mean(v) AS v FROM "/raw" GROUP BY time(10s)']
triggers:
  - {key: alone, variables: {v: /truck/a.v}, condition: v > 1}
  - {key: joined, variables: {v: /b.v, m: /mean.v}, condition: v > m}
"""


@pytest.fixture(autouse=True)
def published(db, monkeypatch):
    bridge_api.plan_at.cache_clear()  # each test's database counts its revisions anew
    binding._stored.cache_clear()
    monkeypatch.setattr(limits, "_known", (0.0, {}))
    monkeypatch.setattr(limits, "_census", (0.0, None))
    apply(RULES)
    monkeypatch.setattr(bridge_api, "publish_entries", (entries := []).extend)
    return entries


def robot(**bound):
    client = APIClient()
    client.credentials(HTTP_AUTHORIZATION=f"Token {Token(name=str(bound), scope='publish', **bound).issue()}")
    return client


def post(
    client, *topics, device="r1", path=PATH, if_read=False, rows=((YEAR_2000, {"v": 2, "device": "chip"}),)
):
    heading = Heading("k", device, [(topic, max(len(rows), 1)) for topic in topics], if_read)
    lines = heading._asdict(), rows * len(topics) if rows else rows
    return client.post(path, b"\n".join(map(orjson.dumps, lines)), content_type="application/x-ndjson")


def turns(published):
    return [turn for entry in published for turn in orjson.loads(entry.body)]


def test_the_plan_has_what_rules_read_and_which_topics_they_join():
    client = robot()
    plan = client.get(PATH, {"device": "r1"}).json()
    assert plan["topics"] == {"_b": ["v"], "_mean": ["v"], "_raw": ["v"], "_truck_a": ["v"]}
    assert plan["in_order"] == ["_b", "_mean", "_raw"]
    assert client.get(PATH, {"device": "r1", "version": plan["version"]}).status_code == 204
    assert "--device" in client.get(PATH).json()["detail"]
    assert robot(device="r1", topic="/truck").get(PATH).json()["topics"] == {"_truck_a": ["v"]}


def test_the_device_and_the_time_go_where_each_topic_looks_for_them(published):
    assert post(robot(), "/truck/a", "/b", "/shared").json() == {"refused": []}
    assert [payloads[0] for _, payloads in turns(published)] == [
        {"v": 2, "device": "r1", "own_device": "chip", "time": YEAR_2000},
        {"v": 2, "device": "chip", "robot": "r1", "t_ms": to_iso(YEAR_2000)},
        {"v": 2, "device": "chip", "time": YEAR_2000},
    ]


def test_a_clock_that_was_never_set_gives_way_to_the_arrival(published):
    post(robot(), "/truck/a", rows=[[5, {}]])
    assert turns(published)[0][1][0]["time"] > YEAR_2000


def test_what_was_kept_with_no_plan_counts_only_if_it_is_read(published):
    post(robot(), "/other", "/b", if_read=True)
    assert [topic for topic, _ in turns(published)] == ["/b"]


def test_what_was_kept_before_the_robot_was_named_holds_up_nothing(published):
    assert post(robot(), "/b", device="", path=f"{PATH}?device=r7").json() == {"refused": []}
    assert turns(published)[0][1][0]["robot"] == "r7"


def test_a_refused_topic_holds_up_no_other(published):
    answer = post(robot(), "/tidegate/events", "/", "/b")
    assert [(one["topic"], one["count"]) for one in answer.json()["refused"]] == [
        ("/tidegate/events", 1),
        ("/", 1),
    ]
    assert [topic for topic, _ in turns(published)] == ["/b"]


def test_a_bound_token_publishes_only_as_its_device_and_on_its_topics(published):
    client = robot(device="r1", topic="/truck")
    assert post(client, "/truck/a", device="r2").status_code == 403 and not published
    answer = post(client, "/new", "/truck/a", device="", rows=[[YEAR_2000, {"device_id": 7}]])
    assert [one["topic"] for one in answer.json()["refused"]] == ["/new"]
    assert [payloads[0]["device"] for _, payloads in turns(published)] == ["r1"] and published[0].key != "k"
    assert not Topic.objects.filter(name="/new")
    Topic.objects.create(name="/truck/all")
    Topic.objects.filter(name="/truck/all").update(messages=5)
    assert (
        post(client, "/truck/all").json()["refused"] and not Topic.objects.get(name="/truck/all").device_field
    )


def test_rules_that_cannot_be_loaded_cost_no_message(monkeypatch):
    monkeypatch.setattr(bridge_api, "load_rules", lambda: parse_duration("soon"))
    assert post(robot(), "/b").status_code == 503


@pytest.mark.parametrize("rows", [[], {}, [[1]], [[1.5, {}]], [[-1, {}]], [[2**63, {}]], [[1, []]]])
def test_a_request_that_is_no_bridges_stores_nothing(published, rows):
    assert post(robot(), "/b", rows=rows).status_code == UNREADABLE and not published
