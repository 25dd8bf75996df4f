"""Backtests a rules file on files, on history or on its own generators."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from difflib import ndiff
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

from cacher.engine import Effects, Rules
from data_collection.notifications.replay import Changes
from data_collection.trigger_rule import TriggerRule
from infrastructure.errors import InputError, suggestion
from infrastructure.times import EARLIEST, MINUTE
from telemetry.fields import FieldRef
from telemetry.files.input_file import STANDARD_INPUT
from telemetry.files.names import list_columns
from telemetry.files.options import ReadOptions
from telemetry.files.overlaps import Overlaps
from telemetry.files.recording import Items, Recording
from telemetry.messages import Batch
from telemetry.reading.formulas import Formulas
from telemetry.topic_names import pulsar_name
from telemetry.topics import TopicSettings
from workbench.backtest.field_check import FieldCheck
from workbench.backtest.inputs import input_topics, target_for, targets_for, topics_read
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
    name: str = ""  # of the run
    changes: Changes | None = None  # to its events, if the rules have notifications
    # Of files.
    zero: int | None = None  # where a log starts, for seconds into it
    check: FieldCheck | None = None


@contextmanager
def open_files(
    rules: Rules,
    inputs: Sequence[str],
    topic: str = "",
    options: ReadOptions | None = None,
    on_progress: Callable[[float], None] = lambda fraction_read: None,
) -> Iterator[tuple[Recording, Rules]]:
    """Also gives the rules with the settings that the files need. An input is a path, or `TOPIC=PATH`."""
    with Recording(options, targets_for(rules)) as recording:
        recording.while_reading = lambda: on_progress(recording.fraction_read)
        for given in inputs:
            own_topic, path = topic_and_path(given)
            recording.add(path, partial(target_for, rules, own_topic or topic))
        recording.while_reading = lambda: None
        yield recording, _with_topics(rules, recording.topics.values())


def on_files(
    file: RulesFile,
    inputs: Sequence[str],
    topic: str,
    options: ReadOptions,
    until: int | None,
    keep: Callable[[Rules, Items], Items] = lambda rules, items: items,
    *,
    strict: bool = True,
    watch: Callable[[Effects, Summary, float], None] | None = None,
    while_opening: Callable[[float], None] | None = None,
    **engine: Any,
) -> Findings:
    """Unless it is `strict`, a topic or field that the input lacks is only noted.

    `keep` sees the messages on their way in, and may be called again if the run is started anew.
    `watch` is given the share that is read, and shows the progress itself. `engine` goes to `run_backtest`.
    """
    with ExitStack() as stack:
        with Progress(is_quiet=bool(watch)) as opening:
            on_progress = while_opening or partial(opening.show_share, "Reading")
            opened = open_files(file.rules, inputs, topic, options, on_progress)
            recording, rules = stack.enter_context(opened)
        progress = stack.enter_context(Progress(is_quiet=bool(watch)))
        if recording.envelopes:  # their devices have clocks, and one topic shows when all are set back
            engine["split"] = False

        def show(changes: Changes | None, effects: Effects, summary: Summary) -> None:
            if changes:
                changes.add(effects.triggers)
            if watch:
                watch(effects, summary, recording.fraction_read)
            elif progress.is_due:
                progress.show(f"{_reached(summary)}; {recording.fraction_read:.0%} of the input is read")

        def run(items: Items) -> tuple[Backtest, FieldCheck, Changes | None]:
            check, changes = FieldCheck(rules), None if watch else _changes_for(file)
            watched, ends = check.watch(keep(rules, items)), lambda: recording.end or EARLIEST
            return run_backtest(rules, watched, until, partial(show, changes), ends, **engine), check, changes

        recording.while_sorting = partial(progress.show_share, "Sorting by time")
        recording.overlaps = Overlaps() if len(inputs) > 1 else None
        backtest, check, changes = recording.replay(run)
        if recording.overlaps:
            recording.overlaps.check()
        if not check.topics and not recording.logs:
            raise InputError(recording.problems[0] if recording.problems else "The input has no messages.")
        misspelt = misspelt_topics(check.absent_topics(), check.topics.values(), recording)
        if strict:
            _check_input(file, check, recording, misspelt)
            _check_not_all_after(until, backtest)
        notes = [*skipped_lines(recording), *_notes(check), *misspelt]
        return Findings(
            backtest, notes, zero=recording.start, check=check, name=recording.name, changes=changes
        )


def _check_input(file: RulesFile, check: FieldCheck, recording: Recording, misspelt: list[str]) -> None:
    if not recording.logs:
        check.check_topics()
    if misspelt:
        raise InputError("\n".join(misspelt))
    if not check.topics:
        absent = check.absent_topics()
        hint = suggestion(absent[0], recording.known_topics - set(absent)) if absent else ""
        message = f"The rules read {list_columns(absent)}, on which the input has no messages.{hint}"
        raise InputError(
            "\n".join([f"{message} `tidegate inspect` lists its topics.", *skipped_lines(recording)])
        )
    check.check_topics()
    for use, message in check.missing():
        if use.noun == "trigger" and use.rule in file.sections["triggers"]:
            raise file.sections["triggers"][use.rule].node.at(*use.path).error(message)


def misspelt_topics(absent: Iterable[str], read: Iterable[str], recording: Recording) -> list[str]:
    """A message for each absent topic that is a slip away from one of the input's."""
    known = {*read, *recording.known_topics}
    near = {
        topic: sorted(name for name in known if _is_slip(topic, name))
        for topic in absent
        if topic not in known
    }
    return [
        printable(f'The rules read "{topic}", which the input lacks.{suggestion(topic, names)}')
        for topic, names in near.items()
        if names
    ]


def _is_slip(one: str, other: str) -> bool:
    """Up to two letters are in only one of them. `/BARO/1` is no slip for `/BARO`, nor `/GPS` for `/GPA`."""
    if one.casefold().replace("_", "/") == other.casefold().replace("_", "/"):
        return True
    if re.sub(r"[/_]?[0-9]+", "", one) == re.sub(r"[/_]?[0-9]+", "", other):
        return False
    differing = sum(step[0] != " " for step in ndiff(one.casefold(), other.casefold()))
    return differing <= (2 if len(one) > 5 else 1)


def on_history(file: RulesFile, start: int, end: int, until: int | None) -> Findings:
    """Needs the database. A topic's stored settings serve where the rules file has none."""
    from telemetry.bus.shards import history_complete_before
    from telemetry.history.replay import replay
    from telemetry.models import Topic

    listed = {pulsar_name(topic.name) for topic in file.rules.topics}
    stored = (topic.to_settings() for topic in Topic.objects.exclude(pulsar_name__in=listed))
    rules = _with_topics(file.rules, stored)
    end = min(end, complete := history_complete_before())
    items = replay(topics_read(rules).values(), start, end, rows_of=input_topics(rules).values())
    items = _without_results(items, dict(Topic.objects.values_list("pulsar_name", "fields")))
    check, changes = FieldCheck(rules), _changes_for(file)
    with Progress() as progress:
        backtest = run_backtest(rules, check.watch(items), until, partial(_show, progress, changes))
    if not check.topics:
        raise InputError(f"History has no messages on {', '.join(check.absent_topics())} in that time.")
    notes = _notes(check)
    if end == complete < time.time_ns() - MINUTE:
        notes.append(f"It stopped at {shown_time(end)} UTC, as a shard has yet to store what came after.")
    return Findings(backtest, notes, name="history", changes=changes)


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
    reads = {trigger.key: _fields_sent_for(trigger, file.rules) for trigger in file.rules.triggers}
    of_groups = {trigger.key for trigger in file.rules.triggers if trigger.judges_groups}
    faults, check = FaultReport(simulation, reads), FieldCheck(file.rules)
    changes = _changes_for(file)
    with Progress() as progress:

        def watch(effects: Effects, summary: Summary) -> None:
            for event in effects.triggers.opened:
                faults.add_event(
                    event.trigger, None if event.trigger in of_groups else event.device, event.received
                )
            _show(progress, changes, effects, summary)

        items = check.watch(simulation.batches())
        backtest = run_backtest(file.rules, items, until, watch, lambda: simulation.made_until)
    check.check_topics()
    counts = [f'generator "{key}": {label}: {count:,}' for (key, label), count in simulation.counts.items()]
    return Findings(backtest, [*_notes(check), *counts], faults, "generators", changes)


def _without_results(items: Items, formulas: dict[str, dict[str, str]]) -> Items:
    """History holds the results of the stored formulas, which the rules file may lack."""
    for item in items:
        if isinstance(item, Batch):
            for name, payload in product(formulas.get(pulsar_name(item.topic), ()), item.payloads):
                payload.pop(name, None)
        yield item


def topic_and_path(given: str) -> tuple[str, str]:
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


def _fields_sent_for(trigger: TriggerRule, rules: Rules) -> list[FieldRef]:
    """Its variables, with a computed field replaced by those that its formula reads."""
    formulas = {pulsar_name(topic.name): topic.formulas for topic in rules.topics}
    return [
        replace(ref, field=field)
        for ref in trigger.variables.values()
        for field in formulas.get(ref.topic_key, Formulas()).fields_behind([ref.field])
    ]


def _changes_for(file: RulesFile) -> Changes | None:
    return Changes() if file.entries("notifications") else None


def _show(progress: Progress, changes: Changes | None, effects: Effects, summary: Summary) -> None:
    if changes:
        changes.add(effects.triggers)
    if progress.is_due:
        progress.show(_reached(summary))


def _reached(summary: Summary) -> str:
    fired = sum(trigger.fired for trigger in summary.triggers.values())
    return f"{counted(summary.messages.total(), 'message')}, {counted(fired, 'firing')}"
