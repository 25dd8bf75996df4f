"""What a file holds: its topics with their rates and gaps, and their fields with their ranges."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain
from typing import Any

from infrastructure.times import SECOND, YEAR_2000, to_iso
from telemetry.files.recording import Recording
from telemetry.messages import Batch
from telemetry.reading.reader import SERIES, read_devices
from telemetry.topics import TopicSettings
from workbench.backtest.text_table import counted, printable, shown_length, shown_time, table_lines

GAP = 5  # times the usual step
MAX_FIELDS = 2000  # of a topic
MAX_DEPTH = 12
TEXTS_SHOWN = 5
ROWS_AT_ONCE = 200
_KINDS = {int: "number", float: "number", str: "text", bool: "boolean"}


@dataclass(slots=True)
class FieldSummary:
    kinds: set[str] = field(default_factory=set)
    count: int = 0
    nulls: int = 0  # NaN too
    least: float | None = None
    most: float | None = None
    texts: dict[str, None] = field(default_factory=dict)  # the first few that differ

    def add(self, kind: type, values: list[Any]) -> None:
        self.count += len(values)
        known = list(filter(math.isfinite, values)) if kind is float else values if kind in _KINDS else []
        self.nulls += len(values) - len(known)
        self.kinds |= {_KINDS[kind]} if kind in _KINDS else set()
        if kind in (str, bool):
            for value in (
                list(dict.fromkeys(known))[: TEXTS_SHOWN + 1] if len(self.texts) <= TEXTS_SHOWN else ()
            ):
                self.texts[value[:60] if kind is str else str(value).lower()] = None
        elif known:
            ends: list[Any] = [
                min(known),
                max(known),
                *([] if self.least is None else [self.least, self.most]),
            ]
            self.least, self.most = min(ends), max(ends)


class TopicSummary:
    def __init__(self, settings: TopicSettings, hidden: Sequence[str]) -> None:
        self.settings = settings
        self.hidden = hidden  # the time, and the device of a log
        self.messages = 0
        self.first = self.last = 0
        self.newest: dict[str | None, int] = {}  # by device
        self.steps: Counter[int] = Counter()  # between a device's messages, to three digits
        self.longest = 0, 0  # step, and when it began
        self.fields: dict[str, FieldSummary] = {}  # in a path, `[]` is every item of a list
        self.lengths: dict[str, int] = {}  # the longest of each list
        self._waiting: list[Any] = []

    def add(self, batch: Batch) -> None:
        if not self.messages:
            self.first = batch.received_at(0)
            self.settings = self.settings.completed_from(batch.payloads[0])
        self.messages += len(batch.payloads)
        self.last = batch.received_at(-1)
        devices = read_devices(batch, self.settings.device_field if batch.series is None else SERIES)
        for device, time in zip(devices, batch.received_each(), strict=True):
            if (before := self.newest.get(device)) is not None:
                self.steps[round(time - before, 3 - len(str(time - before)))] += 1
                self.longest = max(self.longest, (time - before, before))
            self.newest[device] = time
        self._waiting += batch.payloads
        if len(self._waiting) >= ROWS_AT_ONCE:
            self.flush()

    def flush(self) -> None:
        self._add_values("", self._waiting, MAX_DEPTH)
        self._waiting = []

    def _add_values(self, path: str, values: list[Any], depth: int) -> None:
        if (path and path in self.hidden) or not depth:
            return
        kinds = set(map(type, values))
        for kind in sorted(kinds, key=str):
            own: Any = values if len(kinds) == 1 else [value for value in values if type(value) is kind]
            if kind is dict:
                columns = defaultdict(list)
                for name, value in chain.from_iterable(map(dict.items, own)):
                    columns[name].append(value)
                for name, column in columns.items():
                    self._add_values(f"{path}.{name}" if path else name, column, depth - 1)
            elif kind is list:
                self.lengths[path] = max(self.lengths.get(path, 0), *map(len, own))
                self._add_values(f"{path}[]", list(chain.from_iterable(own)), depth - 1)
            elif path in self.fields or len(self.fields) < MAX_FIELDS:
                self.fields.setdefault(path, FieldSummary()).add(kind, own)

    @property
    def usual_step(self) -> int:
        """The median; or the mean, where messages come in bursts."""
        steps, count = sorted(self.steps), self.steps.total()
        if not count:
            return 0
        so_far = accumulate(self.steps[step] for step in steps)
        median = next(step for step, seen in zip(steps, so_far, strict=True) if 2 * seen >= count)
        mean = sum(step * times for step, times in self.steps.items()) // count
        return median if 2 * median > mean else mean

    def as_json(self) -> dict[str, Any]:
        step = self.usual_step
        return {
            "kind": "topic",
            "topic": self.settings.name,
            "messages": self.messages,
            "devices": len(self.newest.keys() - {None}),
            "first": to_iso(self.first),
            "last": to_iso(self.last),
            "rate": SECOND / step if step else None,
            "gaps": sum(times for one, times in self.steps.items() if one > GAP * step),
            "longest_gap": self.longest[0] / SECOND,
            "longest_gap_at": to_iso(self.longest[1]) if self.steps else None,
            "fields": {
                self.spelled(path): {
                    "type": " or ".join(sorted(one.kinds)) or "null",
                    "count": one.count,
                    "nulls": one.nulls,
                    "min": one.least,
                    "max": one.most,
                    "values": list(one.texts)[: TEXTS_SHOWN + 1],
                }
                for path, one in self.fields.items()
            }
            | {f"{self.spelled(path)}[]": _EMPTY for path, length in self.lengths.items() if not length},
        }

    def spelled(self, path: str) -> str:
        """`q[0..3]` for `q[]`."""
        holder, brackets, rest = path.rpartition("[]")
        if not brackets or holder not in self.lengths:
            return path
        return f"{self.spelled(holder)}[{'0..' * (self.lengths[holder] > 1)}{self.lengths[holder] - 1}]{rest}"


_EMPTY = {"type": "empty list", "count": 0, "nulls": 0, "min": None, "max": None, "values": []}


def summarize(recording: Recording, topics: Sequence[str] = ()) -> list[TopicSummary]:
    """Of `topics`, or of all."""

    def run(items: Iterator[Any]) -> list[TopicSummary]:
        found: dict[str, TopicSummary] = {}
        for batch in (item for item in items if isinstance(item, Batch)):
            if batch.topic not in found:
                settings = recording.topics.get(batch.topic) or TopicSettings(batch.topic)
                added = [settings.time_field, *[settings.device_field] * bool(recording.logs)]
                found[batch.topic] = TopicSummary(settings, added)
            if not recording.topics:  # an envelope may hold anything
                batch = batch.only([at for at, payload in enumerate(batch.payloads) if type(payload) is dict])
            if batch.payloads and (not topics or batch.topic in topics):
                found[batch.topic].add(batch)
        for summary in found.values():
            summary.flush()
        return [found[name] for name in sorted(found) if found[name].messages]

    return recording.replay(run)


def report_lines(name: str, summaries: list[TopicSummary], zero: int | None) -> Iterator[str]:
    """`zero` is the start of a log. Times are then seconds into it."""

    def moment(time: int) -> str:
        return shown_time(time) if zero is None else f"{(time - zero) / SECOND:.3f} s"

    first = min(one.first for one in summaries) if zero is None else zero
    last = max(one.last for one in summaries)
    start = f"from {shown_time(first)} UTC" if first >= YEAR_2000 else "on a clock that counts from boot"
    messages = counted(sum(one.messages for one in summaries), "message")
    length = shown_length(max(0, last - first))
    yield printable(f"{name}: {messages} on {counted(len(summaries), 'topic')}, for {length} {start}.")
    yield ""
    facts = [one.as_json() for one in summaries]
    rows = [
        (
            fact["topic"],
            f"{one.messages:,}",
            f"{fact['devices']:,}" if fact["devices"] > 1 else "",
            _rate(one.usual_step),
            moment(one.first),
            moment(one.last),
            str(fact["gaps"]),
            f"{shown_length(one.longest[0])} from {moment(one.longest[1])}" if fact["gaps"] else "",
        )
        for one, fact in zip(summaries, facts, strict=True)
    ]
    yield from table_lines(
        ("topic", "messages", "devices", "rate", "first", "last", "gaps", "longest"), rows.copy
    )
    for fact in facts:
        fields = [_field_row(path, one) for path, one in fact["fields"].items()]
        yield ""
        yield from table_lines((fact["topic"], "type", "min", "max", "null", "values"), fields.copy)
        if len(fields) >= MAX_FIELDS:
            yield f"Only the first {MAX_FIELDS:,} fields are listed."


def _field_row(path: str, one: dict[str, Any]) -> tuple[str, ...]:
    least, most = (
        "" if end is None else str(end) if type(end) is int else f"{end:.7g}"
        for end in (one["min"], one["max"])
    )
    values = [*one["values"][:TEXTS_SHOWN], *["..."] * (len(one["values"]) > TEXTS_SHOWN)]
    return (
        f"  {path}",
        one["type"],
        least,
        most,
        f"{one['nulls']:,}" if one["nulls"] else "",
        ", ".join(values),
    )


def _rate(step: int) -> str:
    if not step:
        return ""
    return (
        f"{float(f'{SECOND / step:.3g}'):g} Hz"
        if step < 2 * SECOND
        else f"every {shown_length(round(step, -8))}"
    )
