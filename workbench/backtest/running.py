"""What rules would have done with some messages. It sends and stores nothing."""

import weakref
from bisect import bisect_right
from collections.abc import Callable, Iterable, KeysView, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

from django.conf import settings

from cacher.engine import Effects, Engine, Rules
from data_collection.pitfalls import why_never_true
from infrastructure.times import EARLIEST
from streams.backtesting import FinalRows
from telemetry.messages import Batch, OutageMark
from workbench.backtest.records import Records, RowRecord
from workbench.backtest.split_engine import SplitEngine, topic_groups
from workbench.backtest.summary import StreamSummary, Summary, TriggerSummary
from workbench.rules.section import RulesFile

MESSAGES_PER_STEP = 300  # for each engine
DEFAULT_URL = "http://localhost:8000"


@dataclass(frozen=True, slots=True)
class Backtest:
    records: Records
    summary: Summary

    def label(self, run: str, file: RulesFile, zero: int | None = None) -> None:
        """Gives events their run and level, and their seconds into a log that starts at `zero`."""
        self.records.label(run, {kind.name: kind.level for kind in file.items("event_types")}, zero)


def run_backtest(
    rules: Rules,
    items: Iterable[Batch | OutageMark],
    until: int | None = None,
    watch: Callable[[Effects, Summary], None] | None = None,
    input_ends: Callable[[], int] = lambda: EARLIEST,
    base_url: str = "",
    measures: bool = False,
    split: bool = False,
) -> Backtest:
    """The clock stops at `until`, or else at the last `received`. What comes after `until` is left out.

    `watch` sees the effects of every few hundred messages, and may raise to stop the run.
    `input_ends` is asked after the last message, for an input that ends with a silence.
    With a `base_url`, for `$EVENT$`, it needs no Django settings.
    With `measures`, the summary has the engine's, and `watch` must clear their samples.
    To `split` is faster on a log, but `watch` then sees only the messages of joined topics in order.
    """
    backtester = Backtester(rules, watch, base_url, measures, split)
    backtester.take(items, until)
    return backtester.finish(input_ends() if until is None else until)


class Backtester:
    """The steps of `run_backtest`, for input that comes in parts."""

    def __init__(
        self,
        rules: Rules,
        watch: Callable[[Effects, Summary], None] | None,
        base_url: str,
        measures: bool,
        split: bool,
    ) -> None:
        make = partial(
            Engine, base_url=base_url or settings.TIDEGATE_URL, keeps_values=False, measures=measures
        )
        groups = topic_groups(rules) if split else []
        engine: Engine | SplitEngine = SplitEngine(rules, groups, make) if len(groups) > 1 else make(rules)
        self._engine, self._engines = engine, engine.engines if isinstance(engine, SplitEngine) else [engine]
        self._rules, self._watch, self._records = rules, watch, Records()
        self._summary = Summary({trigger.key: TriggerSummary() for trigger in rules.triggers})
        self._final = FinalRows(rules.streams, rules.topics)
        self._close = weakref.finalize(self, self._final.close)

    def take(self, items: Iterable[Batch | OutageMark], until: int | None = None) -> None:
        engine, summary = self._engine, self._summary
        waiting, step = 0, MESSAGES_PER_STEP * len(self._engines)
        for item in items:
            if isinstance(item, OutageMark):
                if until is None or item.at <= until:
                    engine.feed(item)
                continue
            batch = item if until is None else _up_to(until, item)
            if summary.first is None and batch.payloads:
                summary.first = batch.received_each()[0]
            engine.feed(batch)
            waiting += len(batch.payloads)
            if waiting >= step:
                self._take_effects()
                waiting = 0

    def so_far(self, now: int) -> Backtest:
        """More may follow, so open windows stay open. It has no rows yet, and no counts of events."""
        if self._summary.first is not None:  # the first message starts the clock
            self._engine.advance(now)
        self._summary.last = max(now, self._engine.clock)
        return self._outcome()

    def finish(self, end: int) -> Backtest:
        records, summary = self._records, self._summary
        self._engine.advance(end)
        summary.last = self._engine.clock
        self._engine.finish()
        backtest = self._outcome()
        records.add_rows(RowRecord(row.stream, row.time, row.tags, row.fields) for row in self._final.rows())
        self._close()
        for event in records.events():
            summary.add_event(event)
        for stream in self._rules.streams:
            summary.streams.setdefault(stream.name, StreamSummary()).rows = records.count_rows(stream.name)
        return backtest

    def _outcome(self) -> Backtest:
        self._take_effects()
        self._summary.impossible.clear()
        for engine in self._engines:
            describe_fields(engine, self._summary)
            _find_impossible(engine, self._summary)
        return Backtest(self._records, self._summary)

    def _take_effects(self) -> None:
        effects = self._engine.take_effects()
        self._records.apply(effects.triggers)
        self._final.keep(effects.accepted, effects.streams, effects.learned)
        self._summary.add(effects)
        self._summary.measures = self._engine.measures
        if self._watch:
            self._watch(effects, self._summary)


def describe_fields(engine: Engine, summary: Summary) -> None:
    for topic in engine.topics.by_key.values():
        if topic.settings.name in summary.messages:
            time_field = topic.reader.time_field
            summary.fields[topic.settings.name] = topic.keyed_by, time_field.path if time_field else ""


def _find_impossible(engine: Engine, summary: Summary) -> None:
    topics = engine.topics.by_key
    for rule in engine.rules.triggers:
        if not summary.triggers[rule.key].fired:
            heard = {key: topics[key].states.keys() for key in rule.topic_keys}
            examples = {key: next(iter(devices), None) for key, devices in heard.items()}
            if reason := why_never_true(rule, examples, partial(_share_a_device, heard)):
                summary.impossible.append(reason)


def _share_a_device(heard: Mapping[str, KeysView[str | None]], one: str, other: str) -> bool:
    return not heard[one].isdisjoint(heard[other])


def _up_to(until: int, batch: Batch) -> Batch:
    received = batch.received_each()
    if max(received, default=until) <= until:
        return batch
    return batch.part(0, bisect_right(list(accumulate(received, max)), until))
