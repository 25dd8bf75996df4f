"""Computed fields, from each way of setting them to each place that reads them."""

import orjson
import pytest
from django.core.exceptions import ValidationError
from django.core.management import call_command
from django.urls import reverse

from data_collection.factories.factories import TopicFactory
from data_collection.models import Event
from infrastructure.errors import InputError
from streams.factories import StreamFactory
from telemetry.bus.intake import publish
from telemetry.history.replay import replay
from telemetry.models import LastValues, Topic
from tests.streams.live import live  # noqa: F401
from tests.workbench.backtest.conftest import backtest  # noqa: F401
from tests.workbench.explain.test_answer import ask, saved_test
from tests.workbench.replay.past import past  # noqa: F401
from workbench.editor.fields import SeenFields
from workbench.explain.api import as_rule_test
from workbench.rules.applying import apply_rules
from workbench.rules.reader import read_rules
from workbench.rules.sections.topics import SECTION
from workbench.rules.yaml_reader import parse_yaml

# ruff: noqa: F811

POWER = {"watts": "volts * amps", "kilowatts": "watts / 1000"}
HEAVY = """triggers:
  - key: heavy
    variables: {kw: /m.kilowatts}
    condition: kw > 1
    requested_data: [{destination_url: $EVENT$, payload: {kw: /m.kilowatts}}]
"""
RULES = HEAVY + "topics: {/m: {fields: {watts: volts * amps, kilowatts: watts / 1000}}}\n"


def apply(text):
    apply_rules(read_rules(parse_yaml(text, "rules.yaml")))


def test_a_rules_file_sets_exports_and_removes_them(db):
    apply(RULES)
    assert SECTION.stored() == {"/m": {"fields": POWER}}
    assert "/m.kilowatts" in [offer.source for offer in SeenFields().offers()]
    apply("topics: {/m: {}}")
    assert Topic.objects.get().fields == {}


def test_every_way_in_refuses_the_same(api, admin_client):
    with pytest.raises(InputError, match=r'rules.yaml:5: .*"b" has a syntax error'):
        apply("topics:\n  /m:\n    fields:\n      a: x\n      b: x *")
    with pytest.raises(ValidationError, match="both the time_field and a computed field"):
        TopicFactory(time_field="at", fields={"at": "x"})
    answer = api.post("/api/topics/", {"name": "/m", "fields": {"b": "x *"}}, format="json")
    assert answer.status_code == 400 and "syntax error" in answer.json()["fields"][0]
    add = reverse("admin:telemetry_topic_add")
    assert b"syntax error" in admin_client.post(add, {"name": "/m", "fields": '{"b": "x *"}'}).content

    assert api.post("/api/topics/", {"name": "/m", "fields": POWER}, format="json").json()["fields"] == POWER
    admin_client.post(add, {"name": "/n", "fields": orjson.dumps(POWER).decode()})
    admin_client.post(add, {"name": "/o", "fields": ""})
    assert [topic.fields for topic in Topic.objects.all()] == [POWER, POWER, {}]


def test_live_results_reach_events_history_and_last_values(live):
    apply(RULES)
    publish("/m", [{"volts": 48, "amps": 25}, {"volts": 48}, {"volts": 48, "amps": "lots"}])
    live.read_bus()
    assert Event.objects.get().values == {"kw": 1.2}
    stored = [payload for batch in replay(["/m"]) for payload in batch.payloads]
    assert [payload.get("watts") for payload in stored] == [1200, None, None]
    assert orjson.loads(LastValues.objects.get(topic="/m").values)["kilowatts"] == 1.2
    topic = Topic.objects.get(name="/m")
    assert topic.uncomputed == 1 and '"watts" cannot be computed' in topic.examples["uncomputed"]["cause"]


def test_points_and_rows_have_them_also_when_chained_and_corrected(live):
    TopicFactory(name="/db/m", fields={"w": "v * 2"})
    TopicFactory(name="/db/minutes", fields={"small": "w + 1 if w < 5 else None", "more": "w + 1"})
    StreamFactory(
        statement="CREATE STREAM a INTO db..minutes ON SELECT sum(w) AS w FROM db..m GROUP BY time(1m)"
    )
    StreamFactory(
        statement="CREATE STREAM b INTO db..out ON SELECT max(more) AS most FROM db..minutes GROUP BY time(2m)"
    )
    live.write("m v=1 10", "m v=0 200", "m v=0 400")
    assert live.rows("/db/minutes")[0] == (0, {"w": 2, "small": 3, "more": 3})
    assert live.rows() == [(0, {"most": 3})]
    live.write("m v=4 20")
    live.correct()
    assert live.rows("/db/minutes")[0] == (0, {"w": 10, "more": 11})
    assert live.rows() == [(0, {"most": 11})]


def test_a_backtest_corrects_chained_rows_with_them(backtest):
    rules = """
topics: {/minutes: {fields: {more: v + 1}}}
streams:
  - CREATE STREAM a INTO "/minutes" ON SELECT sum(v) AS v FROM "/m" GROUP BY time(1m)
  - CREATE STREAM b INTO "/out" ON SELECT max(more) AS most FROM "/minutes" GROUP BY time(2m)
"""
    day, lines = 1_700_000_040, []
    for received, time, v in (10, 10, 1), (200, 200, 0), (400, 400, 0), (410, 20, 4):
        lines.append(
            orjson.dumps({"topic": "/m", "received": day + received, "payload": {"ts": day + time, "v": v}})
        )
    records = backtest(rules, "log.jsonl", "--format", "jsonl", log_jsonl=b"\n".join(lines).decode()).records
    assert next(one["fields"] for one in records if one.get("stream") == "b") == {"most": 6}


def test_a_backtest_on_a_file_finds_the_columns_that_formulas_read(backtest):
    log = "time,Volts,AMPS\n2026-01-05 10:00:00,48,10\n2026-01-05 10:00:01,48,25\n"
    records = backtest(RULES, "log.csv", "--format", "jsonl", log_csv=log).records
    assert [one["metadata"] for one in records if one["kind"] == "event"] == [{"kw": 1.2}]
    with pytest.raises(InputError, match='reads "amps" through the formula of "kilowatts", but no row'):
        backtest(RULES, "log.csv", log_csv=log.replace("AMPS", "current"))


@pytest.mark.parametrize(
    ("topics", "values"),
    [
        ("{}", [1.2]),
        ("{/m: {fields: {kilowatts: volts}}}", [48]),
        ("{/m: {fields: {kilowatts: watts}}}", []),
        ("{/m: {}}", []),
    ],
)
def test_a_backtest_over_history_uses_the_formulas_of_its_file(past, backtest, topics, values):
    TopicFactory(name="/m", fields=POWER)
    past.rules_changed(-1)
    past.send(0, volts=48, amps=25)
    run = backtest(f"{HEAVY}topics: {topics}", "--history", "--format", "jsonl")
    assert [one["metadata"]["kw"] for one in run.records if one["kind"] == "event"] == values


def test_a_saved_test_carries_the_formulas_and_what_they_read(past):
    TopicFactory(name="/m", fields=POWER)
    past.trigger("kw > 1", variables={"kw": "/m.kilowatts"})
    past.send(0, volts=48, amps=25)
    assert len(saved_test(0).expect) == 1
    assert "volts * amps" in (text := as_rule_test(ask(0))) and "1200" not in text


def test_queries_and_exports_have_them(live, api, capsys):
    TopicFactory(name="/db/m", fields={"w": "v * 2"})
    live.write("m v=1 10", "m v=4 20")
    answer = api.get("/query", {"db": "db", "q": "SELECT sum(w) FROM m", "epoch": "s"})
    assert orjson.loads(answer.getvalue())["results"][0]["series"][0]["values"] == [[0, 10]]
    call_command("export_history")
    assert [orjson.loads(line)["payload"]["w"] for line in capsys.readouterr().out.splitlines()] == [2, 8]
