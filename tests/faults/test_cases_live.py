"""The trigger cases that need no waiting, sent to a cluster over HTTP and by a user's own producer."""

import re
import secrets
import time

import orjson
import pytest
import yaml

from infrastructure.times import SECOND, parse_time
from tests.faults import traffic
from tests.faults.cluster import COMPOSE, Cluster

pytestmark = pytest.mark.cluster
COLUMNS = {"start": "start_datetime", "fired": "fired_datetime", "end": "end_datetime"}


def needs_waiting(case):
    """Timers run on the arrival clock unless messages bring times; a bad clock is judged by it."""
    triggers, payloads = case["rules"]["triggers"], [payload for *_, payload in case["messages"]]
    has_timer = any(trigger.keys() & {"hold", "cooldown", "silence"} for trigger in triggers)
    has_times = all(payload.keys() & {"ts", "timestamp"} for payload in payloads)
    return (has_timer and not has_times) or bool(re.search("future|ahead|set back", case["name"]))


def kept_apart(case, prefix):
    """The same case on topics and trigger keys of its own."""
    case = orjson.loads(orjson.dumps(case).replace(b'"/', f'"/{prefix}/'.encode()))
    for trigger in case["rules"]["triggers"]:
        trigger["key"] = f"{prefix}_{trigger['key']}"
    for _, topic, payload in case["messages"]:  # today, such a time is from a clock that was never set
        if type(payload.get("ts")) is int and payload["ts"] < 10**6:
            case["rules"].setdefault("topics", {}).setdefault(topic, {})["time_unit"] = "s"
    return case | {"prefix": prefix}


def merged_rules(cases):
    rules = [case["rules"] for case in cases]
    types = {kind["name"]: kind for some in rules for kind in some.get("event_types", [])}
    return {
        "topics": {name: topic for some in rules for name, topic in some.get("topics", {}).items()},
        "event_types": list(types.values()),
        "triggers": [trigger for some in rules for trigger in some["triggers"]],
    }


def send_messages(case, send):
    """Returns when each was sent, in reality and in the case."""
    moments = []
    for received, topic, payload in case["messages"]:
        before = time.time_ns()
        send(topic, payload)
        moments.append((before - 10**6, time.time_ns(), received))
        time.sleep(0.003)
    return moments


def as_in_the_case(event, case, moments, type_names):
    def case_time(text):
        moment = parse_time(text)
        return next((received for start, end, received in moments if start <= moment <= end), moment / SECOND)

    return {
        "trigger": event["trigger_key"].removeprefix(f"{case['prefix']}_"),
        "event_type": type_names[event["event_type"]],
        "device": event["device"],
        "metadata": event["metadata"],
        **{name: event[column] and case_time(event[column]) for name, column in COLUMNS.items()},
    }


def test_cases_and_health_checks_pass(shared, tmp_path, own_postgres, own_redis, pulsar_url):
    cases = [
        case
        for case in yaml.safe_load((shared / "cases/triggers.yaml").read_text())
        if not needs_waiting(case)
    ]
    assert len(cases) >= 15
    run = secrets.token_hex(2)
    copies = [
        (way, kept_apart(case, f"{way}{run}n{n}")) for way in ("http", "own") for n, case in enumerate(cases)
    ]

    with Cluster(tmp_path, own_postgres.new_database(), own_redis.url, pulsar_url) as cluster:
        cluster.start_all()
        traffic.apply(cluster, merged_rules([case for _, case in copies]))
        topics = {topic for way, case in copies if way == "own" for _, topic, _ in case["messages"]}
        producers = {topic: cluster.producer(topic) for topic in topics}
        ways = {
            "http": lambda topic, payload: cluster.http.post(
                f"/api/publish{topic}", json=payload
            ).raise_for_status(),
            "own": lambda topic, payload: producers[topic].send(orjson.dumps(payload)),
        }
        wait_for_subscriptions(cluster)
        moments = [send_messages(case, ways[way]) for way, case in copies]
        traffic.publish_until_accepted(cluster, "/last", {}, "last")
        traffic.wait_for_count(cluster, "/last", 1)
        events = traffic.events_of(cluster)
        type_names = {
            kind["url"]: kind["name"] for kind in cluster.http.get("/api/event_types/").json()["results"]
        }
        for name in ("message_cacher", "worker"):
            cluster.run(*COMPOSE["services"][name]["healthcheck"]["test"][2:])

    for (way, case), sent_at in zip(copies, moments, strict=True):
        own = [event for event in events if event["trigger_key"].startswith(f"{case['prefix']}_")]
        found = [as_in_the_case(event, case, sent_at, type_names) for event in own]
        assert len(found) == len(case["expect"]), (way, case["name"], found)
        for expected in case["expect"]:
            assert any(expected.items() <= event.items() for event in found), (way, case["name"], found)


def wait_for_subscriptions(cluster):
    """The cacher takes up new topics after the commit in which it meets their rules."""
    for number in (1, 2):
        traffic.publish_until_accepted(cluster, "/first", {}, f"first {number}")
        traffic.wait_for_count(cluster, "/first", number)
