"""The shared examples of files as devices and their tools write them."""

from pathlib import Path

import pytest
import yaml

from infrastructure.errors import InputError
from infrastructure.times import SECOND, parse_time

FOLDER = Path(__file__).parents[4] / "shared/cases/files"
CASES = yaml.safe_load((FOLDER / "cases.yaml").read_text()) if FOLDER.exists() else []
each_case = pytest.mark.parametrize(
    "case", CASES, ids=lambda case: " ".join([case["file"], *case.get("options", ())])
)


def compared(events, expected):
    """The events, on the keys that those expected give."""
    for event in events:
        event["lasts"] = event["end"] and (parse_time(event["end"]) - parse_time(event["start"])) / SECOND
    keys = {key for event in expected for key in event}
    return [{key: event[key] for key in keys} for event in events]


@each_case
def test_a_backtest_gives_the_events(backtest, case):
    arguments = (
        yaml.safe_dump(case["rules"]),
        FOLDER / case["file"],
        *case.get("options", ()),
        "--format",
        "jsonl",
    )
    if "refused" in case:
        with pytest.raises(InputError, match=case["refused"]):
            backtest(*arguments)
    else:
        run = backtest(*arguments)
        assert compared(run.records, case["expect"]) == case["expect"]
        assert "Left out" not in run.err


def test_a_length_is_rounded_in_the_table(backtest, shared):
    rules = "triggers: [{key: flying, variables: {landed: /m.landed}, condition: landed == 0, fire: once}]"
    assert " 1s149ms " in backtest(rules, FOLDER / "boot-clock-named.csv").out
