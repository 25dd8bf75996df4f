"""Puts rows in time order, with ties in file order, without holding a whole file in memory."""

import marshal
import tempfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import IO

from infrastructure.errors import InputError
from infrastructure.times import EARLIEST
from telemetry.files.rows import Label, Rows, join
from telemetry.messages import Series

BLOCKS_MENDED = 3  # held back, once a file has shown disorder
BLOCKS_PER_RUN = 64  # sorted in memory at once
PARTS_PER_RUN = 256  # while merging, each run has one part in memory


class OutOfOrderError(Exception):
    """Rows that were presumed to be in order are not."""


def presumed_in_order(blocks: Iterable[Rows]) -> Iterator[Rows]:
    """Mends disorder that reaches back no further than the rows held back, and else raises OutOfOrderError."""
    held: Rows | None = None
    passed, is_tidy = EARLIEST, True
    for given in blocks:
        block = given.in_order()
        if block.received[0] < passed:
            raise OutOfOrderError
        is_tidy &= block is given and not (held and block.received[0] < held.received[-1])
        if held and not is_tidy:
            both = join([held, block]).in_order()
            ready = max(0, len(both) - BLOCKS_MENDED * len(block))
            held, block = both.part(0, ready), both.part(ready)
        if held:
            passed = held.received[-1]
            yield held
        held = block
    if held:
        yield held


def sort(blocks: Iterable[Rows]) -> Iterator[Rows]:
    """Reads all the blocks before it yields any. What does not fit in memory waits in a temporary file."""
    remaining = iter(blocks)
    group = list(islice(remaining, BLOCKS_PER_RUN))
    if len(group) < BLOCKS_PER_RUN:
        yield from _parts(group, len(group))
        return
    with tempfile.TemporaryFile() as spill:
        runs: list[list[tuple[int, int]]] = []
        last = EARLIEST
        while group:
            for part in _parts(group, PARTS_PER_RUN):
                if not runs or part.received[0] < last:
                    runs.append([])
                runs[-1].append(_write(spill, part))
                last = part.received[-1]
            group.clear()
            group.extend(islice(remaining, BLOCKS_PER_RUN))
        yield from merge([(_read(spill, *place) for place in run) for run in runs])


def _parts(blocks: Sequence[Rows], count: int) -> Iterator[Rows]:
    if blocks:
        rows = join(blocks).in_order()
        size = -(-len(rows) // count)
        yield from (rows.part(start, start + size) for start in range(0, len(rows), size))


def merge(sources: Sequence[Iterator[Rows]]) -> Iterator[Rows]:
    """Merges sources that are each in order. Of equal times, an earlier source's come first."""
    heads = {index: head for index, source in enumerate(sources) if (head := next(source, None))}
    while heads:
        # No source can still bring a row that belongs before the end of the head that ends first.
        bound, first = min((head.received[-1], index) for index, head in heads.items())
        ready = []
        for index, head in list(heads.items()):
            count = (bisect_right if index <= first else bisect_left)(head.received, bound)
            if count == len(head):
                ready.append(head)
                if following := next(sources[index], None):
                    heads[index] = following
                else:
                    del heads[index]
            elif count:
                ready.append(head.part(0, count))
                heads[index] = head.part(count)
        yield join(ready).in_order() if len(ready) > 1 else ready[0]


def _write(spill: IO[bytes], rows: Rows) -> tuple[int, int]:
    """Only plain rows and points are sorted, so a label holds no more than a topic and a series."""
    labels = rows.labels if isinstance(rows.labels, str) else list(map(_flat_label, rows.labels))
    try:
        place = spill.tell(), spill.write(marshal.dumps((rows.received, rows.payloads, labels)))
        spill.flush()
    except OSError as failure:
        raise InputError(
            f"Cannot sort the rows in {tempfile.gettempdir()}: {failure.strerror}. "
            "Set TMPDIR to a folder with more room."
        ) from None
    return place


def _flat_label(label: Label | str) -> tuple | str:
    if isinstance(label, str):
        return label
    return label.topic, label.series and (label.series.tags, label.series.device)


def _read(spill: IO[bytes], offset: int, size: int) -> Rows:
    spill.seek(offset)
    received, payloads, labels = marshal.loads(spill.read(size))
    if not isinstance(labels, str):
        labels = [
            label if isinstance(label, str) else Label(label[0], label[1] and Series(*label[1]), time)
            for label, time in zip(labels, received, strict=True)
        ]
    return Rows(received, payloads, labels)
