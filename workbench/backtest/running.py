"""What rules would have done with some messages. It sends and stores nothing."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, KeysView, Mapping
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
    make = partial(Engine, base_url=base_url or settings.TIDEGATE_URL, keeps_values=False, measures=measures)
    groups = topic_groups(rules) if split else []
    engine: Engine | SplitEngine = SplitEngine(rules, groups, make) if len(groups) > 1 else make(rules)
    records = Records()
    summary = Summary({trigger.key: TriggerSummary() for trigger in rules.triggers})
    with FinalRows(rules.streams, rules.topics) as final:
        for effects in _run(engine, items, until, summary, input_ends):
            records.apply(effects.triggers)
            final.keep(effects.accepted, effects.streams, effects.learned)
            summary.add(effects)
            summary.measures = engine.measures
            if watch:
                watch(effects, summary)
        records.add_rows(RowRecord(row.stream, row.time, row.tags, row.fields) for row in final.rows())
    for event in records.events():
        summary.add_event(event)
    for stream in rules.streams:
        summary.streams.setdefault(stream.name, StreamSummary()).rows = records.count_rows(stream.name)
    return Backtest(records, summary)


def _run(
    engine: Engine | SplitEngine,
    items: Iterable[Batch | OutageMark],
    until: int | None,
    summary: Summary,
    input_ends: Callable[[], int],
) -> Iterator[Effects]:
    engines = engine.engines if isinstance(engine, SplitEngine) else [engine]
    waiting, step = 0, MESSAGES_PER_STEP * len(engines)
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
            yield engine.take_effects()
            waiting = 0
    engine.advance(input_ends() if until is None else until)
    summary.last = engine.clock
    engine.finish()
    yield engine.take_effects()
    for one in engines:
        describe_fields(one, summary)
        _find_impossible(one, summary)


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
