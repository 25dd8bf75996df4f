"""Backtests a rules file on files, on history or on its own generators."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from cacher.engine import Effects, Rules
from infrastructure.errors import InputError
from telemetry.files.input_file import STANDARD_INPUT
from telemetry.files.options import ReadOptions
from telemetry.files.recording import Recording
from telemetry.messages import Batch, OutageMark
from telemetry.topic_names import pulsar_name
from telemetry.topics import TopicSettings
from workbench.backtest.field_check import FieldCheck
from workbench.backtest.inputs import input_topics, target_for, topics_read
from workbench.backtest.running import Backtest, run_backtest
from workbench.backtest.summary import Summary
from workbench.backtest.text_table import counted, printable, shown_time
from workbench.file_options import skipped_lines
from workbench.progress import Progress
from workbench.rules.reader import RulesFile

if TYPE_CHECKING:
    from generators.fault_report import FaultReport


@dataclass(frozen=True, slots=True)
class Findings:
    backtest: Backtest
    notes: list[str] = field(default_factory=list)  # on what the input lacked
    faults: "FaultReport | None" = None


def on_files(
    file: RulesFile, inputs: Sequence[str], topic: str, options: ReadOptions, until: int | None
) -> Findings:
    """An input is a path, or `TOPIC=PATH`."""
    with Recording(options) as recording, Progress() as progress:
        for given in inputs:
            own_topic, path = _topic_and_path(given)
            recording.add(path, partial(target_for, file.rules, own_topic or topic))
        rules = _with_topics(file.rules, recording.topics.values())

        def show(_: Effects, summary: Summary) -> None:
            if progress.is_due:
                progress.show(f"{_reached(summary)}; {recording.fraction_read:.0%} of the input is read")

        def run(items: Iterable[Batch | OutageMark]) -> tuple[Backtest, FieldCheck]:
            check = FieldCheck(rules)
            return run_backtest(rules, check.watch(items), until, show), check

        recording.while_sorting = partial(progress.show_share, "Sorting by time")
        backtest, check = recording.replay(run)
        check.check_topics()
        if not check.topics:
            raise InputError(recording.problems[0] if recording.problems else "The input has no messages.")
        for use, message in check.missing():
            if use.noun == "trigger":
                raise file.sections["triggers"][use.rule].node.at(*use.path).error(message)
        _check_not_all_after(until, backtest)
        return Findings(backtest, [*skipped_lines(recording), *_notes(check)])


def on_history(file: RulesFile, start: int, end: int, until: int | None) -> Findings:
    """Needs the database. A topic's stored settings serve where the rules file has none."""
    from telemetry.history.replay import replay
    from telemetry.models import Topic

    listed = {pulsar_name(topic.name) for topic in file.rules.topics}
    stored = (topic.to_settings() for topic in Topic.objects.exclude(pulsar_name__in=listed))
    rules = _with_topics(file.rules, stored)
    items = replay(topics_read(rules).values(), start, end, rows_of=input_topics(rules).values())
    check = FieldCheck(rules)
    with Progress() as progress:
        backtest = run_backtest(rules, check.watch(items), until, partial(_show, progress))
    if not check.topics:
        raise InputError(f"History has no messages on {', '.join(check.absent_topics())} in that time.")
    return Findings(backtest, _notes(check))


def on_generators(file: RulesFile, duration: int | None, seed: int | None, until: int | None) -> Findings:
    from generators.fault_report import FaultReport
    from generators.simulation import START, Simulation
    from workbench.rules.sections.generators import generators_of

    definitions = [one if seed is None else one.with_seed(seed) for one in generators_of(file)]
    if until is not None and until < START:
        raise InputError(f"--until is before {shown_time(START)} UTC, where generators start.")
    if until is None and duration is not None:
        # A message due at the very end is not sent, so nothing is silent for lack of it.
        until = START + duration - 1
    elif until is not None:
        duration = until - START if duration is None else min(duration, until - START)
    simulation = Simulation(definitions, duration)
    reads = {trigger.key: trigger.variables.values() for trigger in file.rules.triggers}
    faults, check = FaultReport(simulation, reads), FieldCheck(file.rules)
    with Progress() as progress:

        def watch(effects: Effects, summary: Summary) -> None:
            for event in effects.triggers.opened:
                faults.add_event(event.trigger, event.device, event.received)
            _show(progress, effects, summary)

        items = check.watch(simulation.batches())
        backtest = run_backtest(file.rules, items, until, watch, lambda: simulation.made_until)
    check.check_topics()
    counts = [f'generator "{key}": {label}: {count:,}' for (key, label), count in simulation.counts.items()]
    return Findings(backtest, [*_notes(check), *counts], faults)


def _topic_and_path(given: str) -> tuple[str, str]:
    """A path may hold an equals sign too."""
    topic, _, path = given.partition("=")
    names_a_file = path == STANDARD_INPUT or os.path.exists(path)
    return (topic, path) if names_a_file and not os.path.exists(given) else ("", given)


def _with_topics(rules: Rules, topics: Iterable[TopicSettings]) -> Rules:
    return replace(rules, topics=tuple({topic.name: topic for topic in (*rules.topics, *topics)}.values()))


def _check_not_all_after(until: int | None, backtest: Backtest) -> None:
    if until is not None and backtest.summary.first is None:
        raise InputError(f"Every message is after --until, which is {shown_time(until)} UTC.")


def _notes(check: FieldCheck) -> list[str]:
    absent = [f"The rules read {topic}, which had no messages." for topic in check.absent_topics()]
    return [*absent, *map(printable, dict.fromkeys(message for _, message in check.missing()))]


def _show(progress: Progress, _: Effects, summary: Summary) -> None:
    if progress.is_due:
        progress.show(_reached(summary))


def _reached(summary: Summary) -> str:
    fired = sum(trigger.fired for trigger in summary.triggers.values())
    return f"{counted(summary.messages.total(), 'message')}, {counted(fired, 'firing')}"
