"""The report: one HTML file that holds its styles, scripts and data. It needs no Django settings."""

import json
import re
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from django.template import Context, Engine

from infrastructure.times import DAY, SECOND
from infrastructure.value_text import pairs_text
from workbench.backtest.records import EventRecord
from workbench.backtest.text_table import counted, printable, shown_time
from workbench.verify.output import first_events, shown_number
from workbench.verify.results import FAIL, NO_DATA, PASS, Chart, Peak, Run, Verdict, shown_seconds

MAX_EVENTS_LISTED = 20  # of each trigger in each run
MAX_COLUMNS = 12  # with more requirements, each run is a card
TIMELINE_STEPS = 4_000  # events that are closer than one of these are drawn as one
WORDS = {PASS: "Pass", FAIL: "Fail", NO_DATA: "No data"}

_WORKBENCH = Path(__file__).resolve().parents[1]
_STYLES = ("vendor/uplot/uPlot.min.css", "report/report.css")
_SCRIPTS = ("vendor/uplot/uPlot.iife.min.js", "workbench/plots.js", "report/report.js")


def report_html(runs: Sequence[Run], title: str = "") -> str:
    page = _Page()
    shown = [page.run(run, number) for number, run in enumerate(runs, 1)]
    sets = [
        page.rules(rules, [one for one in shown if one["run"].rules == rules])
        for rules in dict.fromkeys(run.rules for run in runs)
    ]
    counts = Counter(verdict.verdict for run in runs for verdict in run.verdicts)
    passed = sum(run.passed for run in runs)
    return page.render(
        "report.html",
        title=title or "Test report",
        made=shown_time(time.time_ns())[:16],
        verdict=FAIL if counts[FAIL] else NO_DATA if counts[NO_DATA] else PASS,
        headline=f"{passed:,} of {counted(len(runs), 'run')} passed",
        counts=[(verdict, word, counts[verdict]) for verdict, word in WORDS.items()],
        sets=sets,
        runs=shown,
    )


def timeline_html(run: Run) -> str:
    page = _Page()
    return page.render("timeline.html", title=run.name, timeline=page.timeline(run))


def peaks_html(runs: Mapping[str, Run]) -> str:
    """Of runs that have the same requirements, by their numbers."""
    page = _Page()
    shown = [{"run": run, "number": number} for number, run in runs.items()]
    return page.render("peaks_alone.html", title="Peaks", peaks=shown and page.rules("", shown)["peaks"])


class _Page:
    """Gathers the data of the plots, which the page's script finds by their numbers."""

    def __init__(self) -> None:
        self.plots: list[dict[str, Any]] = []

    def render(self, template: str, **context: Any) -> str:
        data = json.dumps(self.plots, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
        licence = f"/* uPlot. {_static('vendor/uplot/LICENSE')} */"
        context |= {
            "styles": "\n".join(map(_static, _STYLES)),
            "scripts": "\n".join([licence, *map(_static, _SCRIPTS)]),
            "data": data,
        }
        engine = Engine(dirs=[str(_WORKBENCH.parent / "templates")])
        html = engine.get_template(f"report/{template}").render(Context(context, use_l10n=False))
        return re.sub("[\ud800-\udfff]", "\ufffd", html)  # a file's name need not be UTF-8

    def plot(self, kind: str, **data: Any) -> int:
        self.plots.append({"kind": kind, **data})
        return len(self.plots) - 1

    def rules(self, name: str, shown: list[dict[str, Any]]) -> dict[str, Any]:
        """The runs of one rules file, against its requirements."""
        requirements = [verdict.requirement for verdict in shown[0]["run"].verdicts]
        peaks: dict[tuple[int, str], list[tuple[dict[str, Any], Verdict, Peak]]] = {}
        for one in shown:
            for place, verdict in enumerate(one["run"].verdicts):
                for peak in verdict.peaks:
                    peaks.setdefault((place, peak.comparison), []).append((one, verdict, peak))
        return {
            "name": name,
            "stem": Path(name).stem,
            "requirements": requirements,
            "is_wide": len(requirements) > MAX_COLUMNS,
            "runs": shown,
            "peaks": [self.peaks(peaks[key]) for key in sorted(peaks) if len(peaks[key]) > 1],
        }

    def peaks(self, found: list[tuple[dict[str, Any], Verdict, Peak]]) -> dict[str, Any]:
        _, verdict, first = found[0]
        furthest, _, peak = (min if "<" in first.op else max)(found, key=lambda one: one[2].value)
        points = [
            {"run": one["run"].name, "number": one["number"], "value": own.value, "verdict": judged.verdict}
            for one, judged, own in found
        ]
        return {
            "name": verdict.requirement.name,
            "comparison": first.comparison,
            "furthest": f"{shown_number(peak.value, peak.limit)} in {furthest['run'].name}",
            "word": "Lowest" if "<" in first.op else "Highest",
            "plot": self.plot("peaks", points=points, limit=first.limit, op=first.op),
        }

    def run(self, run: Run, number: int) -> dict[str, Any]:
        events, others = first_events(run, MAX_EVENTS_LISTED)
        shown: dict[str, Any] = {
            "run": run,
            "number": number,
            "word": "Unreadable" if run.error else WORDS[run.verdict],
            "verdicts": [_verdict(run, verdict) for verdict in run.verdicts],
            "events": [_event(run, event) for event in events],
            "has_devices": len({event.device for event in events}) > 1,
            "other_events": others and counted(others, "later event"),
        }
        if run.messages:
            is_dated = run.start > 365 * DAY  # or else it counts from boot
            facts = [f"{shown_time(run.start)[:19]} UTC"] * is_dated
            shown["facts"] = [
                *facts,
                shown_seconds(run.seconds(run.end)),
                f"{counted(run.messages, 'message')} read",
            ]
            shown["timeline"] = self.timeline(run)
            shown["charts"] = [self.chart(run, chart, shown["timeline"]) for chart in run.charts]
        if track := run.track:
            shown["track"] = self.plot("track", timeline=shown.get("timeline"), **asdict(track))
            shown["origin"] = track.origin and "{:.6f}, {:.6f}".format(*track.origin)
        return shown

    def timeline(self, run: Run) -> int:
        length = run.seconds(run.end)
        spans: dict[str, dict[str | None, list[list[float]]]] = {key: {} for key in run.triggers}
        counts, levels = Counter[str](), {}
        for event in run.records.events():
            if event.retracted:
                continue
            counts[event.trigger] += 1
            levels[event.trigger] = event.level
            start, end = run.span(event)
            own = spans[event.trigger].setdefault(event.device, [])
            if own and own[-1][0] <= start <= own[-1][1] + length / TIMELINE_STEPS:
                own[-1][1] = max(own[-1][1], end)
            else:
                own.append([start, end])
        lanes = [
            {
                "name": key,
                "events": counts[key],
                "tone": _tone(run, key) if run.verdicts else levels.get(key, ""),
                "spans": [[*span, device] for device, own in spans[key].items() for span in own],
            }
            for key in run.triggers
        ]
        return self.plot("timeline", length=length, lanes=lanes)

    def chart(self, run: Run, chart: Chart, timeline: int) -> dict[str, Any]:
        names = [one.requirement.name for one in run.verdicts if one.requirement.trigger == chart.trigger]
        shared = {name: getattr(chart, name) for name in ("trigger", "device", "start", "end")}
        lines = [
            (line.label, self.plot("line", timeline=timeline, **shared, **asdict(line)))
            for line in chart.lines
        ]
        when = "whole run" if chart.event is None else f"event at {shown_seconds(chart.event)}"
        device = f"{chart.device}, " if chart.device and chart.device not in run.log else ""
        return {"title": ", ".join(names) or chart.trigger, "when": device + when, "lines": lines}


def _tone(run: Run, trigger: str) -> str:
    """An event is no fault in itself: a take-off is one. So its colour is that of the verdict."""
    verdicts = {one.verdict for one in run.verdicts if one.requirement.trigger == trigger}
    return FAIL if FAIL in verdicts else NO_DATA if NO_DATA in verdicts else ""


def _verdict(run: Run, verdict: Verdict) -> dict[str, Any]:
    peaks = [
        (shown_number(peak.value, peak.limit), shown_seconds(run.seconds(peak.time)), peak.comparison)
        for peak in verdict.peaks
    ]
    return {"of": verdict, "word": WORDS[verdict.verdict], "peaks": peaks}


def _event(run: Run, event: EventRecord) -> dict[str, Any]:
    if event.end is not None:
        lasted = "retracted" if event.retracted else shown_seconds((event.end - event.start) / SECOND, 3)
    else:
        lasted = "to the end" if event.stays_open else ""
    values = {name: _rounded(value) for name, value in event.values.items()}
    return {
        "of": event,
        "at": shown_seconds((event.start - run.start) / SECOND),
        "lasted": lasted,
        "values": printable(pairs_text(values, 200)),
    }


def _rounded(value: Any) -> Any:
    if type(value) is list:
        return list(map(_rounded, value))
    return float(f"{value:.7g}") if type(value) is float else value


@cache
def _static(name: str) -> str:
    return (_WORKBENCH / "static" / name).read_text(encoding="utf-8")
