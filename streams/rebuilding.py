"""Computing a stream's rows again from history, and then those of the streams that read them."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from infrastructure.errors import InputError, suggestion
from infrastructure.lease import LeaseLostError
from streams.chains import in_order
from streams.loading import active_rules
from streams.models import Stream
from streams.rewriting import Rewriter, RewriteResult

PATIENCE_SECONDS = 120


@dataclass(frozen=True, slots=True)
class Rebuilt:
    stream: str
    outcome: RewriteResult
    open_from: int | None  # windows from here on were left to the cacher


def rebuild(name: str, start: int, end: int) -> Iterator[Rebuilt]:
    """Takes each window that overlaps [start, end) whole, late points included. It fires no trigger."""
    stream = Stream.objects.filter(name=name).first()
    if stream is None:
        hint = suggestion(name, Stream.objects.values_list("name", flat=True))
        raise InputError(f'There is no stream "{name}".{hint}')
    if start >= end:
        raise InputError("--from must be before --to.")
    changed: dict[str, tuple[int, int]] = {}  # by topic
    for rule in in_order([*active_rules(), stream.to_rule()]):
        span = (start, end) if rule.name == name else changed.get(rule.source)
        if span:
            low, high = rule.window_start(span[0]), rule.window_end(rule.window_start(span[1] - 1))
            yield _rebuild_one(rule.name, low, high)
            earlier = changed.get(rule.target, (low, high))
            changed[rule.target] = min(low, earlier[0]), max(high, earlier[1])


def _rebuild_one(name: str, start: int, end: int) -> Rebuilt:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline and (stream := Stream.objects.filter(name=name).first()):
        rewriter = Rewriter(stream)
        open_from = rewriter.rule.window_start(min(time.time_ns(), rewriter.complete_before) - rewriter.wait)
        try:
            with rewriter.lease:
                outcome = rewriter.rewrite(start, min(end, open_from))
            return Rebuilt(name, outcome, open_from if open_from < end and rewriter.rule.interval else None)
        except LeaseLostError:
            time.sleep(0.2)
    raise InputError(f'Stream "{name}" is being rebuilt by another process, or was dropped. Try again later.')
