import pytest
from django.core.management import CommandError

from infrastructure.errors import InputError

RULES = """
devices:
  p1: {site: north}
  p2: {site: north}
  s1: {site: south}
schedules:
  service: {timezone: Europe/Oslo, times: ["Sun 22:00-02:00"]}
triggers:
  - {key: warm, variables: {t: /m.t}, condition: t > 8, fire: once, levels: {critical: t > 12}}
notifications:
  - {name: North, service_url: "${TIDEGATE_SECRET_NORTH}", where: {site: north}, group_by: [site], repeat: 1h}
  - {name: Manager, service_url: "${TIDEGATE_SECRET_MANAGER}", level: critical, after: 15m}
  - {name: Pager, service_url: "pagerduty://key@unused", where: "site:north", on_end: false}
mutes:
  - {where: {site: north}, schedule: service}
"""
LOG = """time,device,t
2026-01-04T22:00:00Z,p1,9
2026-01-04T22:00:00Z,p2,9
2026-01-04T23:00:00Z,s1,9
2026-01-04T23:30:00Z,s1,13
2026-01-05T02:30:00Z,p1,5
"""


def test_it_lists_who_would_have_been_told_what_and_when(backtest):
    result = backtest(RULES, "log.csv", "--notifications", "--format", "jsonl", log_csv=LOG)
    assert [(one["time"][11:16], one["notification"], one["message"]) for one in result.records] == [
        ("23:45", "Manager", "warm on s1: fired"),
        ("01:00", "North", "north: 2 devices warm"),
        ("01:00", "Pager", "warm on p1: fired"),
        ("01:00", "Pager", "warm on p2: fired"),
        ("02:00", "North", "north: 2 devices warm: still open"),
        ("02:31", "North", "north: warm on p1: ended"),
    ]
    assert result.records[0]["events"] == [
        {"trigger": "warm", "device": "s1", "level": "critical", "state": "fired"}
    ]
    assert "3 messages to North, 1 message to Manager, 2 messages to Pager." in result.err


def test_the_table_has_them_and_other_formats_only_when_asked(backtest):
    assert (
        "2026-01-05 01:00:00  North    north: 2 devices warm\n" in backtest(RULES, "log.csv", log_csv=LOG).out
    )
    assert {one["kind"] for one in backtest(RULES, "log.csv", "--format", "jsonl").records} == {"event"}
    lines = backtest(RULES, "log.csv", "--notifications", "--format", "csv").out.splitlines()
    assert lines[2] == '"notification","North","2026-01-05T01:00:00Z","north","north: 2 devices warm","2"'


def test_a_schedule_that_the_file_lacks_is_an_error(backtest):
    with pytest.raises((InputError, CommandError), match=r'rules.yaml:15: "servce".*Did you mean "service"'):
        backtest(RULES.replace("schedule: service", "schedule: servce"), "log.csv", log_csv=LOG)
