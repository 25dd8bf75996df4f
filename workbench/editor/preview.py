"""Backtests an unsaved trigger, beside the saved one, on history or on a file. It sends and stores nothing."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from django.core.files.uploadedfile import UploadedFile

from cacher.engine import Effects, Rules
from data_collection.firing.trigger import TraceStep
from data_collection.notifications.preview import Blockers, blocking_triggers
from data_collection.notifications.replay import Changes
from data_collection.trigger_rule import TriggerRule
from infrastructure.errors import InputError
from infrastructure.times import EARLIEST
from telemetry.bus.shards import history_complete_before
from telemetry.expressions import Kind
from telemetry.files.options import ReadOptions
from telemetry.messages import Batch, OutageMark
from telemetry.models import Device
from workbench.backtest.field_check import FieldCheck
from workbench.backtest.inputs import input_topics, target_for, targets_for
from workbench.backtest.running import describe_fields, run_backtest
from workbench.backtest.summary import Summary
from workbench.editor.upload import Upload
from workbench.explain.nearby import Senders, last_words
from workbench.file_options import skipped_lines
from workbench.replay.budget import Budget
from workbench.replay.readings import Readings
from workbench.replay.run import Run
from workbench.replay.scope import history_for, memory_of, reach_back, rules_around, with_triggers
from workbench.replay.wording import moment
from workbench.tuning.tuning import Replay

USUAL_MESSAGES = 50_000
MAX_MESSAGES = 250_000
MAX_FIRINGS = 20_000
Items = Iterable[Batch | OutageMark]


@dataclass(slots=True)
class PreviewResult:
    rule: TriggerRule
    draft: Run
    saved: Run | None
    readings: Readings
    changes: Changes  # to the draft's events, for notifications
    notes: list[str] = field(default_factory=list)
    cut_short: str = ""
    replay: Replay | None = None  # the input, if it was to be kept


class Preview:
    def __init__(
        self,
        rule: TriggerRule,
        saved: TriggerRule | None,
        stored_key: str,
        budget: Budget,
        keeps_input: bool = False,
    ) -> None:
        self.rule = rule
        self.saved = saved
        self.stored_key = stored_key
        self.budget = budget
        self.keeps_input = keeps_input
        self.versions = [rule, saved] if saved else [rule]
        self.around = rules_around(self.versions, stored_key, Device.objects.all(), with_streams=True)
        self._again: Callable[[Rules, Sequence[TriggerRule]], Blockers]  # backtests them on the same input

    @property
    def rules(self) -> Rules:
        return with_triggers(self.around, *self.versions)

    def on_history(self, start: int | None, end: int) -> PreviewResult:
        """By arrival time. With no start it takes the newest messages, as it does when there are too many.

        It begins earlier by as long as the rules look back, and a fleet begins with its devices' last values.
        """
        end = min(end, history_complete_before())
        reach, memory = reach_back(self.rules, end, MAX_MESSAGES), max(map(memory_of, self.versions))
        asked = reach_back(self.rules, end, USUAL_MESSAGES) if start is None else start
        began, prelude = max(asked - memory, reach), []
        if began > EARLIEST and any(rule.uses(Kind.FLEET) for rule in self.versions):
            prelude = last_words(self.rules, Senders(), began, began, self.budget)
        items = history_for(self.rules, began, end)
        until = min(end, time.time_ns())
        outcome = self._run(items, until, 2 * MAX_MESSAGES, prelude)

        def again(rules: Rules, blocking: Sequence[TriggerRule]) -> Blockers:
            since = max(EARLIEST, began - max(map(memory_of, blocking)))
            return self._backtest(rules, blocking, history_for(rules, since, end), until)

        self._again = again
        if start is not None and start < reach and not outcome.cut_short:
            outcome.cut_short = (
                f"That time has more messages than a preview takes. It began at {moment(reach)}, "
                "and left out what came before."
            )
        return outcome

    def on_file(self, upload: UploadedFile, topic: str, options: ReadOptions) -> PreviewResult:
        own = with_triggers(self.around, self.rule)
        topic = topic or next(iter(input_topics(own).values()), "")
        if not topic:
            raise InputError("No rule here reads a topic that a file could be for.")
        with Upload(options, self.budget, targets_for(self.rules)) as recording:
            recording.open(upload, topic, partial(target_for, own, topic))
            self.around = _with_topics_of(recording, self.around)
            outcome = recording.replay(partial(self._run, until=None, most=MAX_MESSAGES, end=recording.end))
            if outcome.draft.summary.first is None and not outcome.cut_short:
                raise InputError(
                    recording.problems[0] if recording.problems else f"The file has no messages on {topic}."
                )
            outcome.notes += (
                [" ".join(skipped_lines(recording))] if recording.skipped or recording.notes else []
            )

        def again(rules: Rules, blocking: Sequence[TriggerRule]) -> Blockers:
            upload.seek(0)
            with Upload(options, self.budget, targets_for(rules)) as wider:
                wider.open(upload, topic, partial(target_for, rules, topic))
                rules = _with_topics_of(wider, rules)
                return wider.replay(partial(self._backtest, rules, blocking, until=None, end=wider.end))

        self._again = again
        return outcome

    def blockers(self, outcome: PreviewResult) -> Blockers | None:
        """None if they cannot be replayed to the end. They come last, so that they cost the chart no time."""
        has_events = outcome.draft.health.fired and self.rule.creates_event
        if not (has_events and (blocking := blocking_triggers({self.stored_key, self.rule.key}))):
            return Blockers((), Changes(), EARLIEST)
        triggers = [self.rule, *blocking]  # one of them may read the draft's events
        around = rules_around(triggers, self.stored_key, Device.objects.all(), with_streams=True)
        try:
            found = self._again(with_triggers(around, *triggers), blocking)
        except InputError:
            return None
        return None if self.budget.stopped_by else found

    def _backtest(
        self,
        rules: Rules,
        blocking: Sequence[TriggerRule],
        items: Items,
        until: int | None,
        end: int | None = None,
    ) -> Blockers:
        changes = Changes()

        def watch(effects: Effects, summary: Summary) -> None:
            changes.add(effects.triggers)
            self.budget.limit(
                max(summary.triggers[one.key].fired for one in blocking), MAX_FIRINGS, "firings"
            )

        backtest = run_backtest(rules, self.budget.in_steps(items), until, watch, lambda: end or EARLIEST)
        return Blockers(blocking, changes, backtest.summary.last or EARLIEST)

    def _run(
        self,
        items: Items,
        until: int | None,
        most: int,
        prelude: Sequence[Batch] = (),
        end: int | None = None,
    ) -> PreviewResult:
        readings, check = Readings(self.rule, self.around), FieldCheck(with_triggers(self.around, self.rule))
        steps = list[TraceStep]()  # tracing is slower, and only a computed signal needs it
        runs = [Run(self.around, self.rule.key, steps if readings.compared else None)]
        runs += [Run(self.around, self.saved.key)] if self.saved else []
        for run, rule in zip(runs, self.versions, strict=True):
            run.install(rule)
            run.take_last_words(prelude)
        steps.clear()
        draft, *others = runs
        taken, kept, changes = 0, list[Batch | OutageMark](prelude), Changes()
        for item in check.watch(self.budget.in_steps(items)):
            if self.keeps_input:
                kept.append(item)
            readings.add(effects := draft.take(item))
            changes.add(effects.triggers)
            readings.add_steps(steps)
            steps.clear()
            for run in others:
                run.take(item)
            taken += len(item.payloads) if isinstance(item, Batch) else 0
            self.budget.limit(taken, most, "messages")
            self.budget.limit(max(run.health.fired for run in runs), MAX_FIRINGS, "firings")
        outcome = PreviewResult(self.rule, draft, others[0] if others else None, readings, changes)
        outcome.replay = Replay(self.around, kept, until) if self.keeps_input else None
        describe_fields(draft.engine, draft.summary)
        if self.budget.stopped_by:
            reached = f", at the message received {moment(draft.engine.clock)}" if taken else ""
            outcome.cut_short = f"It stopped after {self.budget.stopped_by}{reached}, and left out the rest."
            return outcome
        for run in runs:
            if until is None:
                run.engine.advance(
                    end or run.engine.clock
                )  # so that a log's topic which stops early is silent
                run.engine.finish()
            else:
                run.engine.advance(until)
        readings.add(effects := draft.collect())
        changes.add(effects.triggers)
        readings.add_steps(steps)
        for run in others:
            run.collect()
        if taken:
            outcome.notes += [f"There were no messages on {topic}." for topic in check.absent_topics()]
            own = f'trigger "{self.rule.key}"'
            outcome.notes += [text.replace(own, "The trigger", 1) for _, text in check.missing()]
        return outcome


def _with_topics_of(recording: Upload, rules: Rules) -> Rules:
    topics = {one.name: one for one in (*rules.topics, *recording.topics.values())}
    return replace(rules, topics=tuple(topics.values()))
