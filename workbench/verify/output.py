"""Verdicts as a table, JSON Lines and JUnit XML."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import IO, Any
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from workbench.backtest.output import event_lines
from workbench.backtest.records import EventRecord
from workbench.backtest.text_table import counted, printable, table_lines
from workbench.verify.results import FAIL, NO_DATA, PASS, Peak, Run, Verdict, shown_seconds

MAX_EVENTS_IN_TABLE = 5  # of each trigger in each run
MAX_EVENTS_IN_JUNIT = 20
_WORDS = {PASS: "pass", FAIL: "FAIL", NO_DATA: "NO DATA"}


def json_records(runs: Sequence[Run]) -> Iterator[dict[str, Any]]:
    for run in runs:
        yield from map(run.verdict_json, run.verdicts)
        yield from (event.as_json() for event in run.records.events())


def first_events(run: Run, most: int) -> tuple[list[EventRecord], int]:
    """The first `most` of each trigger, and the number of the others."""
    counts, kept = Counter[str](), []
    for event in run.records.events():
        counts[event.trigger] += 1
        if counts[event.trigger] <= most:
            kept.append(event)
    return kept, counts.total() - len(kept)


def events_table(runs: Sequence[Run], where_else: str = "--format jsonl lists") -> Iterator[str]:
    firsts = [first_events(run, MAX_EVENTS_IN_TABLE) for run in runs]
    yield from event_lines(lambda: (event for events, _ in firsts for event in events), is_brief=True)
    if others := sum(count for _, count in firsts):
        yield from (f"{where_else} {counted(others, 'more event')}.", "")


def verdicts_table(runs: Sequence[Run]) -> Iterator[str]:
    rows = []
    for run in runs:
        for verdict in run.verdicts:
            first, *others = [peak_text(run, peak) for peak in verdict.peaks] or [""]
            rule = verdict.requirement
            rows.append((run.name, rule.name, _WORDS[verdict.verdict], rule.demand, verdict.found, first))
            rows += [("", "", "", "", "", other) for other in others]
    yield from table_lines(("run", "requirement", "verdict", "needs", "found", "peak"), lambda: rows)
    yield ""


def note_lines(runs: Sequence[Run]) -> Iterator[str]:
    for run in runs:
        reasons = [f"{one.requirement.name}: {one.reason}" for one in run.verdicts if one.verdict == NO_DATA]
        yield from (printable(f"{run.name}: {note}") for note in (run.error, *reasons, *run.notes) if note)


def total_line(runs: Sequence[Run]) -> str:
    counts = Counter(verdict.verdict for run in runs for verdict in run.verdicts)
    return (
        f"{sum(run.passed for run in runs):,} of {counted(len(runs), 'run')} passed. "
        f"Verdicts: {counts[PASS]:,} pass, {counts[FAIL]:,} fail, {counts[NO_DATA]:,} no data."
    )


def peak_text(run: Run, peak: Peak) -> str:
    return f"{shown_number(peak.value, peak.limit)} at {shown_seconds(run.seconds(peak.time))} ({peak.comparison})"


def shown_number(value: float, limit: float | None = None) -> str:
    """Four digits, or as many more as tell it from its limit."""
    digits = max(4, len(f"{abs(value):.0f}"))
    while (
        value != limit
        and limit is not None
        and f"{value:.{digits}g}" == f"{limit:.{digits}g}"
        and digits < 17
    ):
        digits += 1
    return f"{value:.{digits}g}"


def write_junit(runs: Sequence[Run], out: IO[bytes]) -> None:
    """`no_data` is a failure: CI would take a skipped case for a success."""
    root = Element("testsuites", name="tidegate verify")
    for run in runs:
        suite = SubElement(root, "testsuite", name=printable(run.name), file=printable(run.log))
        events, _ = first_events(run, MAX_EVENTS_IN_JUNIT)
        suite.extend(_test_case(run, verdict, events) for verdict in run.verdicts)
        if run.notes:
            SubElement(suite, "system-err").text = "\n".join(map(printable, run.notes))
    for element in (root, *root):
        for count, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(count, str(len(element.findall(f".//{tag}"))))
    indent(root)
    ElementTree(root).write(out, "utf-8", xml_declaration=True)


def _test_case(run: Run, verdict: Verdict, events: list[EventRecord]) -> Element:
    """`printable` leaves no character that XML cannot hold."""
    rule = verdict.requirement
    case = Element("testcase", classname=printable(run.name), name=printable(rule.name))
    message = printable(verdict.reason or f"{rule.trigger}: needs {rule.demand}; found {verdict.found}.")
    peaks = [printable(f"peak: {peak_text(run, peak)}") for peak in verdict.peaks]
    own = event_lines(lambda: (event for event in events if event.trigger == rule.trigger), is_brief=True)
    if verdict.verdict == PASS:
        details = SubElement(case, "system-out")
    else:
        kind = ("error", "unreadable") if run.error else ("failure", verdict.verdict)
        details = SubElement(case, kind[0], type=kind[1], message=message)
    details.text = "\n".join([message, *peaks, *own])
    return case
