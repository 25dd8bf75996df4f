import pytest

RULES = """
triggers:
  - {key: hot, variables: {t: /m.t}, condition: t > 90, hold: 10s}
  - {key: lost, variables: {t: /m.t}, silence: 1s}
generators:
  - key: fleet
    kind: datagen
    topic: /m
    columns: {t: DOUBLE}
    plan: [{devices: 2, rate: 1, fields: {t: {strategy: normal, mean: 50}}}]
    faults:
      - {name: long, kind: spike, field: t, size: 60, devices: [sim-1], start: 1m, length: 30s}
      - {name: brief, kind: spike, field: t, size: 60, devices: [sim-2], start: 1m, length: 5s}
"""


def test_the_report_names_the_faults_caught_and_missed(backtest):
    records = backtest(RULES, "--for", "5m", "--format", "jsonl").records
    assert [record["trigger"] for record in records if record["kind"] == "event"] == ["hot"]
    faults = {record["fault"]: record["seconds_to_catch"] for record in records if record["kind"] == "fault"}
    assert faults == {"long": {"hot": 10}, "brief": {}}
    table = backtest(RULES, "--for", "5m").out
    assert "Caught 1 of 2 faults" in table and "hot after 10s" in table and "MISSED" in table


def test_a_seed_repeats_a_run(backtest):
    first, again, other = (backtest(RULES, "--for", "2m", "--seed", seed).out for seed in (1, 1, 2))
    assert first == again != other


def test_a_dropout_that_lasts_to_the_end_of_a_plan_is_reported_and_caught(backtest):
    rules = RULES.replace("rate: 1,", "rate: 1, limit: 40,").replace("silence: 1s", "silence: 4s")
    records = backtest(rules + "      - {kind: dropout, start: 10s, length: 1h}", "--format", "jsonl").records
    catches = [record["seconds_to_catch"] for record in records if record["kind"] == "fault"]
    assert catches == [{"lost": pytest.approx(3)}] * 2


def test_a_groups_event_on_a_computed_field_catches_a_fault_of_one_of_its_devices(backtest):
    rules = """
topics: {/m: {fields: {twice: 2 * t}}}
devices: {sim-1: {site: north}, sim-2: {site: north}}
triggers:
  - {key: hot, variables: {twice: /m.twice}, condition: fleet_max(twice) > 180, per: site, fire: once}
"""
    records = backtest(
        rules + RULES[RULES.index("generators:") :], "--for", "2m", "--format", "jsonl"
    ).records
    assert [record["caught"] for record in records if record["kind"] == "fault"] == [True, True]
