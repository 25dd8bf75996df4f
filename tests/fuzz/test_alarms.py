"""Schedules, choices of devices, placeholders and a campaign's rules; and the endpoints of trials and poses."""

import json
from contextlib import suppress
from urllib.parse import urlencode, urlsplit

import pytest
from drf_spectacular.generators import SchemaGenerator

from data_collection.notifications.template import check_template, fill, look_up
from data_collection.requested_data import RequestedDataRule, broker_and_topic, is_mqtt
from infrastructure.errors import InputError
from infrastructure.outbox.addresses import fill_url
from infrastructure.times import DAY, NEVER, parse_time
from telemetry.schedules import ScheduleTimes
from telemetry.where import Where
from tests.fuzz.targets import VALUES, Target, requested_data
from tests.fuzz.test_api import ODD_TEXTS, ODD_VALUES, check_none_crashes
from tests.fuzz.test_parsers import check_mutations
from workbench.trials.rules_text import SECTIONS, kept_text, read_text

CLOCK_CHANGES = [parse_time(f"2026-{day}T00:00:00Z") for day in ("03-28", "10-24")]


def schedule(text):
    for zone, time in zip(("Europe/Oslo", "America/Nuuk"), CLOCK_CHANGES, strict=True):
        times, end = ScheduleTimes("s", zone, tuple(text.split(";"))), time + 8 * DAY
        while time < end and (border := times.next_border(time)) < NEVER:
            assert time < border and times.contains(time) == times.contains(border - 1) != times.contains(
                border
            )
            time = border


def where(text):
    chosen = Where.parse(text)
    assert Where.parse(chosen.as_mapping()) == chosen and chosen.matches(chosen.as_mapping())
    assert Where.parse(str(chosen)) == chosen


def template(text):
    check_template(text)
    for value in VALUES:
        fill(text, look_up(text, {"device": "{id}", "values": {"a": value}, "metadata": value}))
    with suppress(InputError):  # JSON cannot spell everything
        requested_data("$EVENT$ " + json.dumps({"text": f"$TEXT$ {text}"}))


def destination(url):
    """Whatever a value is, the host and the number of levels are those that a plain word gives."""
    rule, shapes = RequestedDataRule("r", url, {}), set()
    rule.refuse_pitfalls()
    for value in ("word", "/../?#@a:1", "+/#", "$SYS", "{device}", "\\\n%2F"):
        texts = rule.url_texts({"device": value, "values": {"a": value}})
        if is_mqtt(url):
            broker, topic = broker_and_topic(url, texts)
            shapes.add((broker, topic.count("/"), topic.startswith("$")))
            assert not {"+", "#"} & set(topic)
        else:
            parts = urlsplit(fill_url(url, texts))
            shapes.add((parts.netloc, parts.path.count("/"), parts.query.count("&")))
    assert len(shapes) == 1


def campaign_rules(text):
    assert read_text(kept_text(text)).sections.keys() <= set(SECTIONS)


TARGETS = {
    "schedule": Target(
        schedule,
        ["Mon-Fri 08:00-12:00,13:00-17:00;Sat,Sun", "Sun 02:30-03:00;22:00-24:00", "Fri 17:00 to Sun 02:00"],
    ),
    "where": Target(where, ["site:north,south,kind:pump", '"a:b":"c, \\"d\\"",7.0,n: 1']),
    "template": Target(
        template, ["Low on {device}: {values.a:.1f} {{ }}", "{values} {metadata.a[0].x} {link}"]
    ),
    "destination": Target(
        destination,
        [
            "https://h.invalid:8/{device}/b?q={values.a}&k=${TIDEGATE_SECRET_K}",
            "mqtt://Depot/{device}/c/{values.a:.1f}",
        ],
    ),
    "campaign_rules": Target(
        campaign_rules,
        [
            "<<: {notifications: [{name: n, service_url: &u 'https://h.invalid/k'}]}\n"
            "requirements: [{name: r, trigger: t, at_most: 0}]\n"
            "triggers: [{key: t, variables: {a: /m.a}, condition: a > 1,\n"
            "  requested_data: [{destination_url: *u, secret_headers: {A: b}}]}]\n"
        ],
    ),
}


@pytest.mark.parametrize("name", TARGETS)
def test_any_text_works_or_is_refused_with_a_message(name):
    check_mutations(TARGETS[name])


@pytest.mark.long
def test_no_value_crashes_an_endpoint_of_trials_or_poses(api):
    """No worker runs, and none of these sends anything."""
    rows = {
        "campaigns": {"name": "c"},
        "scenarios": {"name": "s", "time_limit": "5m"},
        "trials": {"start_datetime": "2026-01-05T10:00:00Z"},
        "uploads": {"name": "a.csv", "size": 8},
        "poses": {"lat": 1, "lon": 2},
    }
    urls = {name: api.post(f"/api/{name}/", row).data["url"] for name, row in rows.items()}
    rows |= {"campaigns": {"name": "another"}, "scenarios": {"name": "another"}}
    schemas, requests = SchemaGenerator().get_schema(public=True)["components"]["schemas"], []
    for name, row in rows.items():
        fields = schemas[name.title()[:-1]]["properties"]
        given = [{one: value} for one in fields if not fields[one].get("readOnly") for value in ODD_VALUES]
        requests += [("POST", f"/api/{name}/", row | one) for one in given]
        requests += [("PATCH", urls[name], one) for one in given if name != "uploads"]
    requests += [("POST", "/api/poses/", [value]) for value in ODD_VALUES]
    requests += [
        ("PUT", f"{urls['uploads']}parts/{part}/", body)
        for part in (0, 10**9 - 1)
        for body in ("a,b\0\1", "123456")
    ]
    log = api.post("/api/uploads/", rows["uploads"]).data["url"]
    api.put(f"{log}parts/0/", b"t,a\n1,2\n", content_type="application/octet-stream")
    trial = api.post(f"{log}finish/").data["trial"]["id"]
    requests += [
        ("GET", f"/api/events/?{urlencode({'trial': trial, name: text})}", None)
        for name in ("trial", "trigger", "device", "level", "since", "cursor", "where")
        for text in ODD_TEXTS
    ]
    check_none_crashes(api, requests)
