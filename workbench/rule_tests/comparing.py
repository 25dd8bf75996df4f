"""Runs a rule test, and pairs what it expects with what the rules did."""

import math
from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Any

from workbench.backtest.records import Record
from workbench.backtest.running import run_backtest
from workbench.backtest.summary import Summary
from workbench.rule_tests.reading import TIME_KEYS, Expected, RuleTest

Found = dict[str, Any]
_NESTED_KEYS = ("metadata", "values", "tags", "fields")


@dataclass(frozen=True, slots=True)
class RuleTestResult:
    test: RuleTest
    missing: list[Expected]
    unexpected: list[Found]
    summary: Summary

    @property
    def passed(self) -> bool:
        return not self.missing and not self.unexpected


def run_test(test: RuleTest) -> RuleTestResult:
    backtest = run_backtest(test.rules, test.messages, test.until)
    found = list(map(_comparable, backtest.records))
    taken = _pair([expected.record for expected in test.expect], found)
    met = set(taken.values())
    missing = [expected for index, expected in enumerate(test.expect) if index not in met]
    return RuleTestResult(
        test, missing, [one for index, one in enumerate(found) if index not in taken], backtest.summary
    )


def _comparable(record: Record) -> Found:
    exact = {
        key: getattr(record, key)
        for key in (*TIME_KEYS, "values", "retracted", "late", "end_reason")
        if hasattr(record, key)
    }
    return record.as_json() | exact


def differing_keys(expected: dict[str, Any], found: Found) -> list[str]:
    return [key for key, value in expected.items() if key not in found or not same(value, found[key])]


def same(expected: Any, found: Any) -> bool:
    """True is not 1, and floats agree to nine digits."""
    if isinstance(expected, dict) and isinstance(found, dict):
        return expected.keys() == found.keys() and all(same(expected[name], found[name]) for name in expected)
    if isinstance(expected, list) and isinstance(found, list):
        return len(expected) == len(found) and all(map(same, expected, found))
    kinds = {type(expected), type(found)}
    if float in kinds and kinds <= {int, float}:
        return math.isclose(expected, found, rel_tol=1e-9, abs_tol=1e-12)
    return len(kinds) == 1 and expected == found


def _pair(expected: list[dict[str, Any]], found: list[Found]) -> dict[int, int]:
    """For as many records as can have one, the place of its expectation.

    A loose expectation may take the only record that a strict one fits, and must then give way.
    """
    fitting = _fitting(expected, found)
    taken: dict[int, int] = {}
    held: dict[int, int] = {}
    for newcomer in range(len(expected)):
        asked_by: dict[int, int] = {}
        asking, free = deque([newcomer]), None
        while asking and free is None:
            asker = asking.popleft()
            for record in fitting[asker]:
                if record not in asked_by:
                    asked_by[record] = asker
                    if record not in taken:
                        free = record
                        break
                    asking.append(taken[record])
        while free is not None:
            asker = taken[free] = asked_by[free]
            held[asker], free = free, held.get(asker)
    return taken


def _fitting(expected: list[dict[str, Any]], found: list[Found]) -> list[list[int]]:
    """The records that each expectation fits, looked up by its plain keys."""
    indexes: dict[tuple[str, ...], dict[tuple, list[int]]] = {}
    fitting = []
    for wanted in expected:
        keys = tuple(key for key in wanted if key not in _NESTED_KEYS)
        if keys not in indexes:
            indexes[keys] = defaultdict(list)
            for place, record in enumerate(found):
                if all(key in record for key in keys):
                    indexes[keys][tuple(record[key] for key in keys)].append(place)
        places = indexes[keys][tuple(wanted[key] for key in keys)]
        if len(keys) < len(wanted):
            places = [place for place in places if not differing_keys(wanted, found[place])]
        fitting.append(places)
    return fitting
