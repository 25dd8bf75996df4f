"""Says how a rule test differs from what the rules did."""

import json
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from infrastructure.errors import suggestion
from infrastructure.times import SECOND, YEAR_2000, to_iso
from telemetry.messages import Batch
from telemetry.topic_names import pulsar_name
from workbench.backtest.inputs import topics_read
from workbench.backtest.summary_text import rejection_lines, trouble_lines
from workbench.rule_tests.comparing import Found, RuleTestResult, differing_keys
from workbench.rule_tests.reading import TIME_KEYS

MAX_SHOWN = 20
_IDENTITY = ("kind", "trigger", "stream", "device", "tags")


def report_lines(outcome: RuleTestResult) -> Iterator[str]:
    test = outcome.test
    yield f"ok    {test.name}" if outcome.passed else f"FAIL  {test.name} ({test.place})"
    if outcome.passed:
        details = [f"note: {line}" for line in rejection_lines(outcome.summary)]
    else:
        details = [*_differences(outcome), *trouble_lines(outcome.summary)]
    yield from (f"      {line}" for line in (*details, *_unread_topics(outcome)))


def _differences(outcome: RuleTestResult) -> Iterator[str]:
    unexpected = list(outcome.unexpected)
    for expected in outcome.missing[:MAX_SHOWN]:
        alike = [found for found in unexpected if found.keys() >= expected.record.keys()]
        if not alike:
            yield f"missing     {_shown(expected.record)} ({expected.place})"
            continue
        nearest = min(alike, key=lambda found: _distance(expected.record, found))
        unexpected.remove(nearest)
        yield f"differs     {_shown(expected.record)} ({expected.place})"
        for key in differing_keys(expected.record, nearest):
            wanted, got = _value(key, expected.record[key]), _value(key, nearest[key])
            yield f"              {key}: expected {wanted}, got {got}"
    for found in unexpected[:MAX_SHOWN]:
        yield f"unexpected  {_shown({key: value for key, value in found.items() if _is_telling(key, value)})}"
    if more := len(outcome.missing[MAX_SHOWN:]) + len(unexpected[MAX_SHOWN:]):
        yield f"and {more:,} more"


def _distance(expected: dict[str, Any], found: Found) -> tuple[int, int]:
    keys = differing_keys(expected, found)
    return sum(key in _IDENTITY for key in keys), len(keys)


def _is_telling(key: str, value: Any) -> bool:
    return key not in ("kind", "event_type") and value is not False and value != {}


def _shown(record: dict[str, Any]) -> str:
    return "{" + ", ".join(f"{key}: {_value(key, value)}" for key, value in record.items()) + "}"


def _value(key: str, value: Any) -> str:
    """As a test would give it."""
    if key in TIME_KEYS and value is not None:
        return to_iso(value) if value >= YEAR_2000 else f"{Decimal(value) / SECOND:f}"
    return json.dumps(value, ensure_ascii=False)


def _unread_topics(outcome: RuleTestResult) -> Iterator[str]:
    """A misspelt topic would let a test pass that expects nothing."""
    read = topics_read(outcome.test.rules)
    for topic in dict.fromkeys(batch.topic for batch in outcome.test.messages if isinstance(batch, Batch)):
        if pulsar_name(topic) not in read:
            yield f"note: no rule reads {topic}.{suggestion(topic, read.values())}"
