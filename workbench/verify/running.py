"""Backtests each log by itself, and judges its events by the requirements."""

import os
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any

from cacher.engine import Effects, Rules
from data_collection.trigger_rule import TriggerRule
from infrastructure.errors import InputError
from telemetry.files.options import ReadOptions
from telemetry.files.recording import Items
from workbench.backtest.field_check import FieldCheck
from workbench.backtest.inputs import input_topics
from workbench.backtest.running import DEFAULT_URL, Backtester
from workbench.backtest.sources import Findings, on_files
from workbench.backtest.summary import Summary
from workbench.backtest.summary_text import trouble_lines
from workbench.backtest.text_table import counted
from workbench.progress import Progress
from workbench.rules.section import RulesFile
from workbench.verify.requirement import RequirementRule
from workbench.verify.results import FAIL, NO_DATA, PASS, Peak, Run, Verdict
from workbench.verify.workers import Died, cores, in_processes

if TYPE_CHECKING:
    from workbench.verify.charting import Charting

SECONDS_BETWEEN_SHARES = 0.2
OPENING = 0.4  # its share of a run's progress
_ENGINE: dict[str, Any] = {"base_url": DEFAULT_URL, "measures": True, "split": True}


@dataclass(frozen=True, slots=True)
class Plan:
    """A run that is yet to be made."""

    file: RulesFile
    name: str
    log: str  # as it is shown
    inputs: Sequence[str]  # as a backtest takes them

    def unreadable(self, error: str) -> Run:
        verdicts = [Verdict(rule, FAIL, reason=error) for rule in self.file.items("requirements")]
        return Run(self.name, self.log, self.file.node.file, verdicts, error)


def plan_runs(sets: Sequence[tuple[RulesFile, Sequence[str]]]) -> list[Plan]:
    """Refuses what is wrong whatever the logs hold."""
    for file, logs in sets:
        check_requirements(file)
        if not logs:
            raise InputError("There is no log to check against these rules.", place=file.node.file)
    names = run_names(log for _, logs in sets for log in logs)
    return [Plan(file, names[log], log, [log]) for file, logs in sets for log in dict.fromkeys(logs)]


def check_requirements(file: RulesFile) -> None:
    if not file.entries("requirements"):
        raise file.node.error(
            "There are no requirements here. Add some, such as "
            "requirements: [{name: Stays cool, trigger: hot, at_most: 0}]"
        )
    active = {trigger.key for trigger in file.rules.triggers}
    for entry in file.entries("requirements"):
        if entry.item.trigger not in active:
            raise entry.node.at("trigger").error(
                f'requirement "{entry.name}" needs the trigger "{entry.item.trigger}", which is not active.'
            )


def run_names(logs: Iterable[str]) -> dict[str, str]:
    """The shortest that tell them apart: `hop`, `hop.ulg`, `monday/hop`, and so on."""

    def spellings(log: str) -> Iterator[str]:
        if not os.path.exists(log):
            raise InputError("There is no such file or folder.", place=log)
        path = Path(os.path.abspath(log))
        stem = path.name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem
        for depth in range(1, len(path.parts)):
            yield from ("/".join([*path.parts[-depth:-1], name]) for name in (stem, path.name))

    choices = {log: list(dict.fromkeys(spellings(log))) for log in logs}
    counts = Counter(name for names in choices.values() for name in names)
    shortest = {log: next((one for one in names if counts[one] == 1), log) for log, names in choices.items()}
    return {log: name.encode(errors="replace").decode() for log, name in shortest.items()}


def verify_all(
    plans: Sequence[Plan], topic: str, options: ReadOptions, charts: bool, jobs: int | None = None
) -> list[Run]:
    """It forks, so the caller must have no threads."""
    if jobs is not None and jobs < 1:
        raise InputError("--jobs is 1 or more.")
    runs: dict[int, Run] = {}
    shares: dict[int, float] = {}

    def work(task: int, on_share: Callable[[float], None]) -> Run:
        return verify_run(plans[task], topic, options, charts, on_share)

    with Progress() as progress:

        def show(task: int, share: float) -> None:
            shares[task] = share
            if progress.is_due:
                done = f"{len(runs):,} of {counted(len(plans), 'run')} done"
                failed = sum(not run.passed for run in runs.values())
                progress.show(
                    f"Verifying: {sum(shares.values()) / len(plans):.0%}; {done}, {failed:,} not passed"
                )

        # The largest first, so that no core is left alone with one at the end.
        tasks = sorted(range(len(plans)), key=lambda task: -_size(plans[task].log))
        for task, run in in_processes(work, tasks, jobs or cores(), show):
            if isinstance(run, Died):
                cause = (
                    f"The process that read it ended with status {run.exit_code}. It may have lacked memory."
                )
                run = plans[task].unreadable(f"{plans[task].log}: {cause}")
            runs[task] = run
            show(task, 1)
    return [runs[task] for task in range(len(plans))]


def _size(log: str) -> int:
    paths = [Path(log), *Path(log).glob("*")]
    return sum(path.stat().st_size for path in paths if path.is_file())


def verify_run(
    plan: Plan,
    topic: str = "",
    options: ReadOptions | None = None,
    charts: bool = False,
    on_share: Callable[[float], None] = lambda share: None,
) -> Run:
    """Whatever is wrong with the log fails the run, and raises nothing. With `charts`, it is ready for a report."""
    try:
        return _judge(plan, topic, options or ReadOptions(), _Watcher(charts, on_share))
    except InputError as mistake:
        return plan.unreadable(str(mistake))
    except Exception as fault:
        traceback.print_exc()
        return plan.unreadable(f"{plan.log}: Tidegate failed on this log: {fault!r}")


class _Watcher:
    """Takes the values that the engine compared, step by step, so that they do not pile up."""

    def __init__(self, charts: bool, on_share: Callable[[float], None]) -> None:
        self.charts, self.on_share, self.due = charts, on_share, 0.0
        self.charting: Charting | None = None
        self.opened = 0.0

    def begin(self, rules: Rules, items: Items) -> Items:
        """A second time, if the log turns out to need sorting."""
        if self.charts:
            from workbench.verify.charting import Charting  # NumPy is slow to import

            self.charting = Charting(rules)
        return items

    def step(self, effects: Effects, summary: Summary, share: float) -> None:
        if self.charting:
            self.charting.take(effects, summary)
        for measure in summary.measures.values():
            for peak in measure.peaks.values():
                peak.samples.clear()
        self._show(self.opened + (1 - self.opened) * share)

    def opening(self, share: float) -> None:
        """Some formats are read through once before their first message."""
        self.opened = OPENING * share
        self._show(self.opened)

    def _show(self, share: float) -> None:
        if monotonic() >= self.due:
            self.due = monotonic() + SECONDS_BETWEEN_SHARES
            self.on_share(share)


def _judge(plan: Plan, topic: str, options: ReadOptions, watcher: _Watcher) -> Run:
    found = on_files(
        plan.file,
        plan.inputs,
        topic,
        options,
        None,
        watcher.begin,
        strict=False,
        watch=watcher.step,
        while_opening=watcher.opening,
        **_ENGINE,
    )
    run = _judged(plan, found, watcher)
    if watcher.charting and found.zero is not None:
        run.track = watcher.charting.track(run, options)
    return run


class GrowingRun:
    """As `verify_run` with charts, for a log from `start` that is judged while it is still being written."""

    def __init__(self, rules: Rules, start: int) -> None:
        self.start = self._end = self._from = start
        self._watcher, self._check = _Watcher(True, lambda share: None), FieldCheck(rules)
        self._watcher.begin(rules, iter(()))
        self._backtester = Backtester(rules, self._watch, **_ENGINE)

    @property
    def devices(self) -> list[str | None]:
        return list(self._watcher.charting.devices) if self._watcher.charting else []

    def take(self, items: Items, end: int, on_share: Callable[[float], None]) -> None:
        """The messages from the last `end` to this one, in order of time."""
        self._from, self._end, self._watcher.on_share = self._end, end, on_share
        self._backtester.take(self._check.watch(items))

    def judged(self, plan: Plan, is_over: bool) -> Run:
        backtest = (self._backtester.finish if is_over else self._backtester.so_far)(self._end)
        run = _judged(plan, Findings(backtest, zero=self.start, check=self._check), self._watcher)
        if not run.messages:  # or a silence of an expected device would pass, with no clock to run on
            reason = "No topic that the rules read had a message."
            run.verdicts = [
                Verdict(one.requirement, NO_DATA, reason=one.reason or reason) for one in run.verdicts
            ]
        return run

    def _watch(self, effects: Effects, summary: Summary) -> None:
        reached = max((counts.last_received for counts in effects.counts.values()), default=self._end)
        self._watcher.step(effects, summary, max(0, reached - self._from) / max(1, self._end - self._from))


def _judged(plan: Plan, found: Findings, watcher: _Watcher) -> Run:
    assert found.check
    found.backtest.label(plan.name, plan.file, found.zero)
    run, summary = as_run(plan, found), found.backtest.summary
    run.verdicts = _verdicts(plan.file, run, summary, found.check)
    notes = [*found.notes, *summary.impossible, *trouble_lines(summary)]
    run.notes = [note for note in notes if not any(note in verdict.reason for verdict in run.verdicts)]
    if watcher.charting:
        run.charts = watcher.charting.charts(run)
    return run


def as_run(plan: Plan, found: Findings) -> Run:
    """With no verdicts yet."""
    summary = found.backtest.summary
    run = Run(plan.name, plan.log, plan.file.node.file, [], records=found.backtest.records)
    run.start = (summary.first or 0) if found.zero is None else found.zero
    run.end = max(run.start, summary.last or 0)
    run.messages, run.triggers = summary.messages.total(), list(summary.triggers)
    return run


def _verdicts(file: RulesFile, run: Run, summary: Summary, check: FieldCheck) -> list[Verdict]:
    events, time_open = Counter[str](), Counter[str]()
    for event in run.records.events():
        if not event.retracted:
            end = run.end if event.end is None else event.end
            events[event.trigger] += 1
            time_open[event.trigger] += max(0, end - event.start) if event.stays_open else 0
    triggers = {trigger.key: trigger for trigger in file.rules.triggers}

    def judged(rule: RequirementRule) -> Verdict:
        key, measure = rule.trigger, summary.measures[rule.trigger]
        if not events[key] and (reason := _why_no_data(triggers[key], summary, check)):
            return Verdict(rule, NO_DATA, reason=reason)
        peaks = tuple(
            Peak(text, one.low, one.low_at, one.limit, one.op)
            if "<" in one.op
            else Peak(text, one.high, one.high_at, one.limit, one.op)
            for text, one in measure.peaks.items()
        )
        verdict = PASS if rule.is_met(events[key], time_open[key]) else FAIL
        return Verdict(rule, verdict, events[key], time_open[key], peaks)

    return list(map(judged, file.items("requirements")))


def _why_no_data(trigger: TriggerRule, summary: Summary, check: FieldCheck) -> str:
    """Empty if there were data. In a log with no volts, `armed and volts < 14` is known only until it matters."""
    was_known, unknown = summary.measures[trigger.key].was_known, summary.triggers[trigger.key].unknown
    if was_known and not unknown:
        return ""
    topics = input_topics(replace(check.rules, triggers=(trigger,)))
    if absent := [topics[key] for key in trigger.topic_keys if key in topics and key not in check.topics]:
        return " ".join(f"The rules read {topic}, which had no messages." for topic in absent)
    for use, message in check.missing():
        if (use.noun, use.rule) == ("trigger", trigger.key):
            return message
    if was_known:
        return ""
    why = f"always unknown: {unknown.most_common(1)[0][0]}" if unknown else "never evaluated."
    return f'trigger "{trigger.key}" was {why}'
