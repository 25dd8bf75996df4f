"""Rows on their way from a file to the engine, held by column."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress, count, groupby
from operator import ne
from typing import Any, NamedTuple

from telemetry.messages import Batch, Origin, OutageMark, Series

# Payloads as they stand in a file, with the line of each.
Block = tuple[Sequence[int], list[Any]]


class Label(NamedTuple):
    """What a row has beside its payload. With no topic, the payload is an OutageMark."""

    topic: str
    series: Series | None = None
    time: int | None = None  # None leaves it to the topic's time field
    origin: Origin | None = None
    retained: bool = False


@dataclass(slots=True)
class Rows:
    received: list[int]
    payloads: list[Any]
    # A row whose time is `received` needs just its topic, and rows of one topic need it once.
    labels: list[Any] | str

    def __len__(self) -> int:
        return len(self.received)

    def part(self, start: int, stop: int | None = None) -> "Rows":
        labels = self.labels if isinstance(self.labels, str) else self.labels[start:stop]
        return Rows(self.received[start:stop], self.payloads[start:stop], labels)

    def in_order(self) -> "Rows":
        """By `received`, with ties as they stand."""
        received = sorted(self.received)
        if received == self.received:
            return self
        order = sorted(range(len(self)), key=self.received.__getitem__)
        labels = self.labels if isinstance(self.labels, str) else [self.labels[index] for index in order]
        return Rows(received, [self.payloads[index] for index in order], labels)

    def label_each(self) -> list[Any]:
        return [self.labels] * len(self) if isinstance(self.labels, str) else self.labels

    def plain_batches(self) -> Iterator[Batch]:
        """Of rows that have just a topic."""
        if isinstance(self.labels, str):
            yield Batch(self.labels, self.payloads, self.received, self.received)
            return
        topics, start = self.labels, 0
        for stop in (*compress(count(1), map(ne, topics, topics[1:])), len(topics)):
            times = self.received[start:stop]
            yield Batch(topics[start], self.payloads[start:stop], times, times)
            start = stop

    def batches(self) -> Iterator[Batch | OutageMark]:
        if isinstance(self.labels, str) or Label not in set(map(type, self.labels)):
            return self.plain_batches()
        return self._labelled_batches()

    def _labelled_batches(self) -> Iterator[Batch | OutageMark]:
        each = (
            Label(label, None, time) if isinstance(label, str) else label
            for label, time in zip(self.labels, self.received, strict=True)
        )
        start = 0
        for (topic, origin, retained, has_series, has_time), group in groupby(each, _batch_key):
            labels: list[Any] = list(group)
            span = slice(start, start := start + len(labels))
            if not topic:
                yield from self.payloads[span]
                continue
            times = [label.time for label in labels] if has_time else None
            series = [label.series for label in labels] if has_series else None
            yield Batch(
                topic, self.payloads[span], self.received[span], times, series, origin, retained=retained
            )


def _batch_key(label: Label) -> tuple[str, Origin | None, bool, bool, bool]:
    return label.topic, label.origin, label.retained, label.series is not None, label.time is not None


def join(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    topic = parts[0].labels
    one_topic = isinstance(topic, str) and all(part.labels == topic for part in parts)
    return Rows(
        _flat(part.received for part in parts),
        _flat(part.payloads for part in parts),
        topic if one_topic else _flat(part.label_each() for part in parts),
    )


def _flat(lists: Iterable[list[Any]]) -> list[Any]:
    return list(chain.from_iterable(lists))
