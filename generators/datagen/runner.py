"""Runs the plans of each source in turn, and the sources side by side."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl

from generators.contract import Output, RunContext, Runner, Step
from generators.datagen.cells import Ticks
from generators.datagen.plans import Schedule
from generators.datagen.sources import Source
from infrastructure.times import EARLIEST, NEVER

# What a step may weigh, for each row that it is asked for. Heavy rows come in smaller batches.
BYTES_A_ROW = 400


class DelayedRows:
    """The rows of one source that are sent with one delay.

    Late rows are not held back. A lane of their own makes the same rows again, that much later.
    """

    def __init__(self, source: Source, delay: int, context: RunContext, stream: str, state: Any) -> None:
        self.source = source
        self._delay = delay
        self._context = context
        self._stream = stream
        self.made_until = EARLIEST
        saved: tuple[int, int, int, dict[str, Any]] = deepcopy(state) or (0, 0, 0, {})
        self._plan, self._tick, self._began, self._signals = saved
        self._leave_finished_plans()

    def state(self) -> Any:
        return [self._plan, self._tick, self._began, self._signals]

    @property
    def finished(self) -> bool:
        return self._plan == len(self.source.plans)

    @property
    def schedule(self) -> Schedule:
        return self.source.plans[self._plan].schedule

    def due(self, ticks_ahead: int = 0) -> int:
        offset = self._began + self.schedule.offset(self._tick + ticks_ahead)
        return min(NEVER, self._context.start + offset + self._delay)

    def catch_up(self, now: int) -> None:
        """A plan with no rate takes no time on the simulated clock. Live, it takes the time that passes."""
        if not self.schedule.period:
            self._began = max(self._began, now - self._context.start)

    def room(self, most: int) -> int:
        """How many ticks of this plan fit in one step."""
        by_weight = most * BYTES_A_ROW // self.source.plans[self._plan].tick_weight
        room = max(1, min(most // self.schedule.width, by_weight))
        return room if self.schedule.ticks is None else min(room, self.schedule.ticks - self._tick)

    def take(self, until: int, room: int) -> Output | None:
        plan, schedule, start = self.source.plans[self._plan], self.schedule, self._context.start
        ticks_due = schedule.ticks_by(until - start - self._began - self._delay)
        count = room if ticks_due is None else min(room, ticks_due - self._tick)
        if count <= 0:
            return None
        offsets = self._began + schedule.offsets(self._tick, count)
        ticks = Ticks(offsets, start, schedule.width, self._signals, {})
        rows = plan.rows(self._tick, ticks, f"{self._stream}/{self._plan}")
        if schedule.limit is not None:
            rows = rows.head(min(len(rows), schedule.limit - self._tick * schedule.width))
        due = np.repeat(offsets + (start + self._delay), schedule.width)[: len(rows)]
        if (copies := plan.copies(offsets, self._delay)) is not None:
            sent = np.repeat(np.arange(len(rows)), copies[: len(rows)])
            rows, due = rows[sent], due[sent]
        self._tick += count
        self.made_until = start + int(offsets[-1])
        self._leave_finished_plans()
        return Output(self.source.topic.name, rows, pl.Series(due))

    def _leave_finished_plans(self) -> None:
        while not self.finished and self._tick == self.schedule.ticks:
            self._began += self.schedule.offset(self._tick)
            self._plan, self._tick, self._signals = self._plan + 1, 0, {}


class DatagenRunner(Runner):
    def __init__(self, sources: Sequence[Source], context: RunContext, state: Any) -> None:
        self._live = context.live
        self._lanes: list[DelayedRows] = []
        for topic, same_topic in groupby(sources, lambda source: source.topic.name):
            for number, source in enumerate(same_topic):
                stream = f"{context.seed if source.seed is None else source.seed}/{topic}/{number}"
                # The longest delay comes first, so that of two rows sent at one moment the older leads.
                for delay in sorted({0, *(fault.delay for fault in source.faults)}, reverse=True):
                    self._lanes.append(
                        DelayedRows(source, delay, context, stream, state and state[len(self._lanes)])
                    )

    def step(self, until: int, most: int) -> Step:
        lanes = [lane for lane in self._lanes if not lane.finished]
        for lane in lanes if self._live else ():
            lane.catch_up(until)
        rooms = [lane.room(max(1, most // len(lanes))) for lane in lanes]
        # Rows go out by time and then by lane, so none may pass the first that has no room in this step.
        stop, stopped = min(
            [(until, len(lanes))]
            + [
                (lane.due(room), place)
                for place, (lane, room) in enumerate(zip(lanes, rooms, strict=True))
                if lane.schedule.period or not self._live
            ]
        )
        taken = (lane.take(stop - (place > stopped), rooms[place]) for place, lane in enumerate(lanes))
        by_topic = groupby(filter(None, taken), lambda output: output.topic)
        outputs = [_merged(list(same_topic)) for _, same_topic in by_topic]
        next_at = min((lane.due() for lane in lanes if not lane.finished), default=None)
        return Step(outputs, next_at, made_until=max((lane.made_until for lane in lanes), default=EARLIEST))

    def state(self) -> Any:
        return [lane.state() for lane in self._lanes]


def _merged(outputs: list[Any]) -> Output:
    if len(outputs) == 1:
        return outputs[0]
    due = pl.concat([output.due for output in outputs])
    order = np.argsort(due.to_numpy(), kind="stable")
    return Output(outputs[0].topic, pl.concat([output.rows for output in outputs])[order], due[order])
