"""Finds the triggers that flap, and by backtests the shortest `hold` or `clear_hold` that would have quieted each."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import groupby, islice
from typing import NamedTuple

import polars as pl

from cacher.engine import Rules
from data_collection.models import Trigger
from data_collection.trigger_rule import EVERY, ONCE, TriggerRule
from infrastructure.errors import InputError
from infrastructure.times import HOUR, MINUTE, SECOND, format_duration, parse_duration
from telemetry.expressions import Kind
from telemetry.history.reading import read_records
from telemetry.messages import Batch, Payload, Series
from telemetry.models import Device
from workbench.backtest.inputs import input_topics
from workbench.explain.nearby import Senders, last_words
from workbench.replay.budget import Budget
from workbench.replay.run import Run
from workbench.replay.scope import memory_of, rules_around, with_triggers
from workbench.tuning.tuning import OutOfTimeError

SOON = HOUR  # an event that fires this soon after the one before it ended is a repeat
MIN_REPEATS = 5  # on one device
QUIETER = 10  # times fewer repeats
MAX_DEVICES = 10
MAX_MESSAGES = 30_000
LENGTHS = [
    parse_duration(length)
    for length in "100ms 500ms 1s 2s 3s 5s 10s 15s 20s 30s 45s 1m 2m 3m 5m 10m 15m 20m 30m 45m 1h".split()  # noqa: SIM905
]


@dataclass(frozen=True, slots=True)
class Flapping:
    trigger: str
    events: int
    repeats: int
    devices: list[str]  # on which it flaps, the worst first
    first: int  # when it first fired on one of them
    worst: int  # the first repeat in the worst device's worst hour


@dataclass(frozen=True, slots=True)
class Remedy:
    setting: str
    length: int
    needs_once: bool  # the trigger has `fire: every`
    events: int  # in the backtest

    def __str__(self) -> str:
        own = f"{self.setting}: {format_duration(self.length)}"
        return own if self.length else f"fire: {ONCE}"


@dataclass(slots=True)
class Advice:
    note: str = ""  # why there is no remedy
    remedies: list[Remedy] = field(default_factory=list)
    # What was backtested, and the events of the trigger as it is.
    devices: list[str] = field(default_factory=list)
    start: int = 0
    end: int = 0
    events: int = 0


class _Stored(NamedTuple):
    received: int
    sequence: int
    topic: str
    payload: Payload
    time: int
    series: Series | None


def _with_repeats(events: pl.DataFrame) -> pl.DataFrame:
    before = pl.coalesce("end", "fired").shift().over("trigger", "device")
    is_repeat = (pl.col("fired") - before < SOON / SECOND).fill_null(False)
    return events.sort("trigger", "device", "fired").with_columns(is_repeat=is_repeat)


def find_flapping(events: pl.DataFrame) -> list[Flapping]:
    """The worst first. `events` has `trigger`, `device`, and `fired` and `end` in seconds."""
    events, repeats = _with_repeats(events), pl.col("repeats")
    hours = events.filter("is_repeat").group_by("trigger", "device", hour=pl.col("fired") // 3600)
    worst = (
        hours.agg(pl.len(), worst=pl.min("fired"))
        .sort("len", "worst")
        .unique(["trigger", "device"], keep="last")
    )
    devices = events.group_by("trigger", "device").agg(pl.len(), pl.min("fired"), repeats=pl.sum("is_repeat"))
    devices = devices.join(worst.drop("len"), ["trigger", "device"], "left")
    flaps = repeats >= MIN_REPEATS
    triggers = devices.sort(-repeats.cast(pl.Int64), "device").group_by("trigger")
    found = triggers.agg(
        pl.sum("len"),
        repeats.sum(),
        pl.col("device").filter(flaps),
        *(
            (one * 1000).cast(pl.Int64) * 10**6
            for one in (pl.col("fired").filter(flaps).min(), pl.first("worst"))
        ),
    )
    return [
        Flapping(*row)
        for row in found.drop_nulls("fired").sort("repeats", "trigger", descending=[True, False]).rows()
    ]


def advise(flapping: Flapping, end: int, budget: Budget) -> Advice:
    """By the trigger as it is now, on the stored messages up to `end`."""
    try:
        rule = Trigger.objects.get(key=flapping.trigger).to_rule()
    except (Trigger.DoesNotExist, InputError):
        return Advice("The trigger has since been deleted, or no longer loads.")
    if rule.silence or rule.expect:
        return Advice(f"It cannot have a hold. Try a longer {'silence' if rule.silence else 'within'}.")
    try:
        _check(budget)
        return _backtest(replace(rule, requested_data=()), flapping, end, budget)
    except OutOfTimeError:
        return Advice(f"The backtests stopped after {budget.stopped_by}. Choose a shorter period.")


def _backtest(rule: TriggerRule, flapping: Flapping, end: int, budget: Budget) -> Advice:
    around = rules_around([rule], rule.key, Device.objects.all(), with_streams=False)
    devices, span, batches = _sample(with_triggers(around, rule), rule, flapping, end, budget)
    if not batches:
        return Advice("History no longer has its messages.")

    @cache
    def fired(setting: str, length: int) -> pl.DataFrame:
        run = Run(around, rule.key)
        run.install(replace(rule, fire=ONCE, **{setting: length}) if setting else rule)  # type: ignore[arg-type]
        for item in budget.in_steps(batches):
            run.take(item)
        _check(budget)
        rows = [
            (rule.key, one.device or "", one.fired / SECOND, one.end and one.end / SECOND)
            for one in run.firings
        ]
        columns = {"trigger": pl.String, "device": pl.String, "fired": pl.Float64, "end": pl.Float64}
        return _with_repeats(
            pl.DataFrame(rows, columns, orient="row").filter(pl.col("device").is_in(devices))
        )

    as_it_is = fired("", 0)
    advice = Advice("", [], devices, *span, len(as_it_is))
    if (repeats := as_it_is["is_repeat"].sum()) < MIN_REPEATS:
        return replace(advice, note="As it is set now, it does not flap.")

    def is_quiet(setting: str, length: int) -> bool:
        return fired(setting, length)["is_repeat"].sum() * QUIETER <= repeats

    if rule.fire == EVERY and is_quiet("hold", 0):
        return replace(advice, remedies=[Remedy("hold", 0, True, len(fired("hold", 0)))])
    for setting in ("clear_hold",) if rule.count else ("clear_hold", "hold"):
        longer = [length for length in LENGTHS if length > getattr(rule, setting)]
        for length in longer[bisect_left(longer, True, key=partial(is_quiet, setting)) :][:1]:
            advice.remedies.append(Remedy(setting, length, rule.fire == EVERY, len(fired(setting, length))))
    return advice if advice.remedies else replace(advice, note="No hold of up to an hour quiets it.")


def _sample(
    rules: Rules, rule: TriggerRule, flapping: Flapping, end: int, budget: Budget
) -> tuple[list[str], tuple[int, int], list[Batch]]:
    """The worst devices for the whole time, if their messages are few; else one, from its worst hour."""
    lead = memory_of(rule) + rule.hold + rule.within + MINUTE
    tries = [(MAX_DEVICES, flapping.first), (1, flapping.first), (1, flapping.worst)]
    for count, start in dict.fromkeys((min(count, len(flapping.devices)), start) for count, start in tries):
        devices, start = flapping.devices[:count], start - lead
        needs_all = rule.uses(Kind.FLEET) or "" in devices
        senders = Senders(None if needs_all else frozenset(devices))
        messages, is_whole = _messages(rules, senders, start, end, budget)
        if is_whole:
            break
    batches = last_words(rules, senders, messages[0].received, start, budget) if messages else []
    for (topic, has_series), some in groupby(messages, lambda one: (one.topic, one.series is not None)):
        received, _, _, payloads, times, series = map(list, zip(*some, strict=True))
        batches.append(Batch(topic, payloads, received, *((times, series) if has_series else (None, None))))
    read = [one.time for one in messages] or [start]
    return devices, (min(read), max(read)), batches


def _messages(
    rules: Rules, senders: Senders, start: int, end: int, budget: Budget
) -> tuple[list[_Stored], bool]:
    """In order of arrival, and whether that is all of them. If not, every topic is cut off at the same time."""
    devices = None if senders.names is None else {*senders.names, None}

    def read(topic: str) -> Iterator[_Stored]:
        for records in read_records(topic, start, end, devices=devices):
            _check(budget)
            for time, sequence, received, payload, series, _ in records:
                yield _Stored(received, sequence, topic, payload, time, series)

    topics = input_topics(rules).values()
    most = MAX_MESSAGES // max(1, len(topics))
    found = [list(islice(read(topic), most)) for topic in topics]
    cut = min((one[-1].time for one in found if len(one) == most), default=end)
    return sorted(
        (one for some in found for one in some if one.time <= cut), key=lambda one: one[:2]
    ), cut == end


def _check(budget: Budget) -> None:
    if budget.is_spent:
        raise OutOfTimeError
