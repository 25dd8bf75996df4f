"""Runs generators on a simulated clock, as fast as they go."""

import heapq
import math
import secrets
import time
from bisect import bisect_left, bisect_right
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing

from generators.contract import LogLine, Output, RunContext, Step
from generators.definition import Definition, check_no_cycle
from infrastructure.errors import InputError
from infrastructure.times import EARLIEST, MAX_DURATION, NEVER, parse_time
from telemetry.messages import Batch, Origin
from telemetry.topic_names import pulsar_name

# Fixed, so that a seed gives the same bytes on any day.
START = parse_time("2026-01-01T00:00:00Z")
ROWS_A_BATCH = 5_000
LOG_LINES_KEPT = 200


class Simulation:
    """The clock runs from `start` for `duration`, or with none until every generator has finished.

    Once `patience` seconds of real time have passed, no generator takes another step.
    """

    def __init__(
        self,
        definitions: Sequence[Definition],
        duration: int | None = None,
        start: int = START,
        patience: float = math.inf,
    ) -> None:
        check_no_cycle(definitions)
        self.definitions = definitions
        self.start = start
        self.duration = duration
        self.end = min(NEVER, start + (MAX_DURATION if duration is None else duration))
        self.log: deque[tuple[str, LogLine]] = deque(maxlen=LOG_LINES_KEPT)  # with the generator's key
        self.counts: Counter[tuple[str, str]] = Counter()  # by the generator's key and the label
        self._seeds = {one.key: secrets.randbits(63) if one.seed is None else one.seed for one in definitions}
        self._deadline = time.monotonic() + patience
        self.made_until = EARLIEST  # the time of the last row made, even if a dropout kept it back
        self._finished: dict[str, int] = {}

    def batches(self) -> Iterator[Batch]:
        """The messages of all the generators, in time order."""
        for definition in self.definitions:
            self.check_ends(definition)
        return _in_time_order(self._batches(definition, reporting=True) for definition in self.definitions)

    def check_ends(self, definition: Definition, can_count_rows: bool = False) -> None:
        subject = f'generator "{definition.key}"'
        if definition.config.inputs:
            for cause in self._causes(definition):
                self.check_ends(cause, can_count_rows)
        elif definition.config.floods:
            remedy = "Add --limit 1000, say." if can_count_rows else 'Give its plan a "rate" or a "limit".'
            raise InputError(f"{subject} has no rate and no limit, so it never ends. {remedy}")
        elif definition.config.endless and self.duration is None:
            remedy = "--for 1h or --limit 1000" if can_count_rows else "--for 1h"
            raise InputError(f"{subject} has no end. Say when to stop, as in {remedy}.")

    def elapsed(self, key: str) -> int:
        """How far this generator's clock ran."""
        return self._finished.get(key, self.end) - self.start

    def steps(
        self, definition: Definition, most: int = ROWS_A_BATCH, *, reporting: bool = True
    ) -> Iterator[Step]:
        """One generator's steps. One that pauses itself ends the simulation with its reason."""
        for step in self._steps(definition, most):
            if reporting:
                self.made_until = max(self.made_until, step.made_until)
                self.log.extend((definition.key, line) for line in step.log)
                self.counts.update({(definition.key, label): count for label, count in step.counts.items()})
            yield step
            if step.pause:
                raise InputError(f'generator "{definition.key}" stopped: {step.pause}')

    def _steps(self, definition: Definition, most: int) -> Iterator[Step]:
        config = definition.config
        others = _in_time_order(self._batches(one, reporting=False) for one in self._sources(definition))
        context = RunContext(self.start, self._seeds[definition.key], others=others)
        with closing(config.runner(context, None)) as runner:
            if config.inputs:
                # Its causes are run again for it alone. Their seeds are fixed, so they send the same.
                inputs = set(map(pulsar_name, config.inputs))
                causes = (self._batches(cause, reporting=False) for cause in self._causes(definition))
                for batch in _in_time_order(causes):
                    if pulsar_name(batch.topic) in inputs:
                        yield (step := runner.receive(batch))
                        if step.is_last:
                            break
                return
            next_at: int | None = self.start
            last = self.start
            while next_at is not None and next_at < self.end and time.monotonic() < self._deadline:
                step = runner.step(self.end - 1, most)
                next_at = step.next_at
                last = max(
                    [last, step.made_until, *(output.due[-1] for output in step.outputs if len(output))]
                )
                yield step
            if next_at is None:
                self._finished[definition.key] = last + 1

    def _causes(self, definition: Definition) -> list[Definition]:
        return [other for other in self.definitions if other.fires(definition)]

    def _sources(self, reader: Definition) -> Iterator[Definition]:
        """Those that make up what it looks up."""
        read = set(map(pulsar_name, reader.config.reads))
        for other in self.definitions:
            if any(pulsar_name(one.name) in read for one in other.config.topics) and self._is_source(other):
                yield other

    def _is_source(self, definition: Definition) -> bool:
        """Not one that looks things up itself, or that such a one fires: each would wait for the other."""
        config = definition.config
        return not (config.reads or config.floods) and all(map(self._is_source, self._causes(definition)))

    def _batches(self, definition: Definition, *, reporting: bool) -> Iterator[Batch]:
        for step in self.steps(definition, reporting=reporting):
            yield from step_batches(definition, step.outputs)


def step_batches(definition: Definition, outputs: list[Output]) -> Iterator[Batch]:
    """The outputs of one step, in time order across their topics."""

    def batch(output: Output) -> Batch:
        origin = Origin(definition.key, 0, 0, deliver=definition.deliver)
        due = output.due if isinstance(output.due, list) else output.due.to_list()
        return Batch(output.topic, output.payloads(), due, origin=origin)

    return _in_time_order(iter([batch(output)]) for output in outputs if len(output))


def _in_time_order(sources: Iterable[Iterator[Batch]]) -> Iterator[Batch]:
    """Merges sources that are each in time order. Ties go to the earlier source."""
    waiting: list[tuple[int, int, int, Batch, Iterator[Batch]]] = []

    def take_next(rank: int, source: Iterator[Batch]) -> None:
        if batch := next(source, None):
            heapq.heappush(waiting, (batch.received_each()[0], rank, 0, batch, source))

    for rank, source in enumerate(sources):
        take_next(rank, source)
    while waiting:
        _, rank, first, batch, source = heapq.heappop(waiting)
        due = batch.received_each()
        end = len(due)
        if waiting:
            rival_due, rival_rank = waiting[0][:2]
            end = (bisect_right if rank < rival_rank else bisect_left)(due, rival_due, first)
        yield Batch(batch.topic, batch.payloads[first:end], due[first:end], origin=batch.origin)
        if end < len(due):
            heapq.heappush(waiting, (due[end], rank, end, batch, source))
        else:
            take_next(rank, source)
