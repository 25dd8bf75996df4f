"""Backtests an unsaved trigger, beside the saved one, on history or on a file. It sends and stores nothing."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial

from django.core.files.uploadedfile import UploadedFile

from cacher.engine import Rules
from data_collection.trigger_rule import TriggerRule
from infrastructure.errors import InputError
from telemetry.files.options import ReadOptions
from telemetry.messages import Batch, OutageMark
from telemetry.models import Device
from workbench.backtest.field_check import FieldCheck
from workbench.backtest.inputs import input_topics, target_for
from workbench.backtest.running import describe_fields
from workbench.editor.upload import Upload
from workbench.file_options import skipped_lines
from workbench.replay.budget import Budget
from workbench.replay.readings import Readings
from workbench.replay.run import Run
from workbench.replay.scope import history_for, reach_back, rules_around, with_triggers
from workbench.replay.wording import moment
from workbench.tuning.tuning import Replay

USUAL_MESSAGES = 50_000
MAX_MESSAGES = 250_000
MAX_FIRINGS = 20_000


@dataclass(slots=True)
class PreviewResult:
    rule: TriggerRule
    draft: Run
    saved: Run | None
    readings: Readings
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
        self.budget = budget
        self.keeps_input = keeps_input
        self.versions = [rule, saved] if saved else [rule]
        self.around = rules_around(self.versions, stored_key, Device.objects.all(), with_streams=True)

    @property
    def rules(self) -> Rules:
        return with_triggers(self.around, *self.versions)

    def on_history(self, start: int | None, end: int) -> PreviewResult:
        """By arrival time. With no start it takes the newest messages, as it does when there are too many."""
        reach = reach_back(self.rules, end, USUAL_MESSAGES if start is None else MAX_MESSAGES)
        items = history_for(self.rules, reach if start is None else max(start, reach), end)
        outcome = self._run(items, until=min(end, time.time_ns()), most=2 * MAX_MESSAGES)
        if start is not None and start < reach and not outcome.cut_short:
            outcome.cut_short = (
                f"That time has more messages than a preview takes. It began at {moment(reach)} UTC, "
                "and left out what came before."
            )
        return outcome

    def on_file(self, upload: UploadedFile, topic: str, options: ReadOptions) -> PreviewResult:
        own = with_triggers(self.around, self.rule)
        topic = topic or next(iter(input_topics(own).values()), "")
        if not topic:
            raise InputError("No rule here reads a topic that a file could be for.")
        with Upload(options, self.budget) as recording:
            recording.open(upload, topic, partial(target_for, own, topic))
            topics = {one.name: one for one in (*self.around.topics, *recording.topics.values())}
            self.around = replace(self.around, topics=tuple(topics.values()))
            outcome = recording.replay(partial(self._run, until=None, most=MAX_MESSAGES))
            if outcome.draft.summary.first is None and not outcome.cut_short:
                raise InputError(recording.problems[0] if recording.problems else "The file has no messages.")
            outcome.notes += (
                [" ".join(skipped_lines(recording))] if recording.skipped or recording.notes else []
            )
        return outcome

    def _run(self, items: Iterable[Batch | OutageMark], until: int | None, most: int) -> PreviewResult:
        runs = [Run(self.around, rule.key) for rule in self.versions]
        for run, rule in zip(runs, self.versions, strict=True):
            run.install(rule)
        draft, *others = runs
        readings, check = Readings(self.rule), FieldCheck(with_triggers(self.around, self.rule))
        taken, kept = 0, list[Batch | OutageMark]()
        for item in check.watch(self.budget.in_steps(items)):
            if self.keeps_input:
                kept.append(item)
            readings.add(draft.take(item))
            for run in others:
                run.take(item)
            taken += len(item.payloads) if isinstance(item, Batch) else 0
            self.budget.limit(taken, most, "messages")
            self.budget.limit(max(run.health.fired for run in runs), MAX_FIRINGS, "firings")
        outcome = PreviewResult(self.rule, draft, others[0] if others else None, readings)
        outcome.replay = Replay(self.around, kept, until) if self.keeps_input else None
        describe_fields(draft.engine, draft.summary)
        if self.budget.stopped_by:
            reached = f", at the message received {moment(draft.engine.clock)} UTC" if taken else ""
            outcome.cut_short = f"It stopped after {self.budget.stopped_by}{reached}, and left out the rest."
            return outcome
        for run in runs:
            if until is None:
                run.engine.finish()
            else:
                run.engine.advance(until)
        readings.add(draft.collect())
        for run in others:
            run.collect()
        if taken:
            outcome.notes += [f"There were no messages on {topic}." for topic in check.absent_topics()]
            own = f'trigger "{self.rule.key}"'
            outcome.notes += [text.replace(own, "The trigger", 1) for _, text in check.missing()]
        return outcome
