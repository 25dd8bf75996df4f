"""Requests in the forms that Grafana's InfluxQL data source builds: its editor's look-ups, and then a panel."""

import re

import pytest

from infrastructure.times import SECOND
from telemetry.history.writing import write_history
from telemetry.messages import Batch
from telemetry.models import LastValues, Topic

TOPICS = ["/fleet/battery", "/fleet/door/rear", "/fleet/rear", "/fleet/a b/on/limit", "/status"]
WHEN = "time >= 0ms and time <= 119999ms"


@pytest.fixture
def grafana(api):
    for number, topic in enumerate(TOPICS):
        Topic.objects.create(name=topic, device_field="unit")
        LastValues.objects.create(topic=topic, device="u.1", received=0, time=0, values="{}")
        payloads = [{"unit": "u.1", "v": number + 60 * n, "open": bool(n), "cells": [n]} for n in range(2)]
        write_history([Batch(topic, payloads, 1, [0, 60 * SECOND])])

    def rows(statement, database="", policy="default"):
        path = f"/query?db={database}&epoch=ms" + f"&rp={policy}" * (policy != "default")
        answer = api.post(path, {"q": statement}, format="multipart").json()
        assert "error" not in answer and "error" not in answer["results"][0], (statement, answer)
        return [row for table in answer["results"][0].get("series", []) for row in table["values"]]

    return rows


def named(measurement, policy, pattern):
    """A name that fits `pattern` is taken for a regular expression, and gets no quotes."""
    name = measurement if re.match(pattern, measurement) else f'"{measurement}"'
    return name if policy == "default" else f'"{policy}".{name}'


@pytest.mark.parametrize("policy", ["default", "autogen"])
@pytest.mark.parametrize("with_database", [False, True])
def test_each_listed_measurement_can_be_looked_into_and_charted(grafana, with_database, policy):
    charted = []
    for [database] in grafana("SHOW DATABASES") if with_database else [[""]]:
        assert grafana(f'SHOW RETENTION POLICIES on "{database}"', database)[0][:2] == ["autogen", "720h0m0s"]
        for [measurement] in grafana("SHOW MEASUREMENTS LIMIT 100", database):
            source, asked = named(measurement, policy, "/.*/"), (database, policy)
            fields = [["cells", "string"], ["open", "boolean"], ["v", "integer"]]
            assert grafana(f"SHOW FIELD KEYS FROM {source}", *asked) == fields
            assert grafana(f"SHOW TAG KEYS FROM {source} WHERE time > now() - 9000w", *asked) == [["unit"]]
            assert grafana(f'SHOW TAG VALUES FROM {source} WITH KEY = "unit"', *asked) == [["unit", "u.1"]]
            source = named(measurement, policy, "/.*/$")
            [[_, first], _] = grafana(
                f'SELECT mean("v") FROM {source} WHERE ("unit"::tag =~ /^u\\.1$/) AND {WHEN} '
                'GROUP BY time(1m), "unit"::tag fill(null) ORDER BY time ASC',
                *asked,
            )
            charted.append(first)

    assert sorted(charted) == list(range(len(TOPICS)))


@pytest.mark.parametrize(
    ("statement", "rows"),
    [
        ("SHOW measurements", [["a b/on/limit"], ["battery"], ["door/rear"], ["rear"]]),
        ("SHOW MEASUREMENTS WITH MEASUREMENT =~ /(?i)DOOR\\/r/ LIMIT 100", [["door/rear"]]),
        (
            "SHOW MEASUREMENTS WITH MEASUREMENT =~ /(?i)door/ WHERE \"unit\"::tag = 'u.1' LIMIT 100",
            [["door/rear"]],
        ),
        (f'SELECT last("v") FROM /^(door\\/rear|battery)$/ WHERE {WHEN}', [[60000, 60], [60000, 61]]),
        (f'SELECT last("v") FROM "door"."door/rear" WHERE {WHEN}', [[60000, 61]]),
        (f'SELECT last("v") FROM "door"."rear" WHERE {WHEN}', [[60000, 61]]),
        (
            f'SELECT * FROM "battery" WHERE {WHEN} ORDER BY time DESC limit 1',
            [[60000, "[1]", True, "u.1", 60]],
        ),
        (
            f'SELECT non_negative_derivative(mean("v"), 1s)  * 8 AS "bits" FROM "battery" WHERE {WHEN} '
            "GROUP BY time(500ms) fill(none) limit 5 slimit 1 tz('Europe/Berlin')",
            [[60000, 8]],
        ),
        (
            'SELECT count(distinct("v"::field)) FROM "battery" WHERE ("open"::field = \'true\' OR "v"::field > 99) '
            "AND time >= 0ms and time <= now()",
            [[0, 1]],
        ),
        (f'SELECT mean("open" = true) FROM "battery" WHERE {WHEN}', [[0, 0.5]]),
    ],
)
def test_searches_variables_and_panels(grafana, statement, rows):
    assert grafana(statement, "fleet") == rows


def test_a_policy_lasts_as_long_as_all_its_topics_keep_their_messages(grafana):
    Topic.objects.filter(name="/fleet/rear").update(retention="36h")
    Topic.objects.filter(name="/fleet/door/rear").update(retention="")
    Topic.objects.create(name="/fleet/hourly/v")
    grafana("CREATE STREAM s INTO hourly.v ON SELECT mean(v) FROM rear GROUP BY time(1h)", "fleet")

    assert [row[:2] for row in grafana('SHOW RETENTION POLICIES on "fleet"')] == [
        ["autogen", "36h0m0s"],
        ["a b", "720h0m0s"],
        ["door", "0s"],
        ["hourly", "0s"],
    ]
