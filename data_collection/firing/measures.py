"""For verdicts: whether a trigger ever had a known result, and how far each of its comparisons went."""

import ast
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from data_collection.firing.samples import Series
from data_collection.firing.sliding import Window
from data_collection.firing.trigger import BoundTrigger
from telemetry.expressions import Expression
from telemetry.expressions.inputs import inputs_of

# Each as it is written, with its sides changed round, and under `not`.
_SIGNS = {ast.Gt: "> < <=", ast.GtE: ">= <= <", ast.Lt: "< > >=", ast.LtE: "<= >= >"}
_BY_SIGN = {signs.split()[0]: signs.split() for signs in _SIGNS.values()}


@dataclass(slots=True)
class Peak:
    left: str
    op: str
    limit: float | None  # if the right side is a constant
    low: float = math.inf
    low_at: int = 0
    high: float = -math.inf
    high_at: int = 0
    samples: list[tuple[str | None, int, float]] = field(default_factory=list)  # until the caller clears them


class _Peaks(Window):
    __slots__ = ("device", "peak")
    device: str | None
    peak: Peak

    def add(self, time: int, sample: Any) -> bool:
        peak = self.peak
        peak.samples.append((self.device, time, sample))
        if sample < peak.low:
            peak.low, peak.low_at = sample, time
        if sample > peak.high:
            peak.high, peak.high_at = sample, time
        return False


class _Truths(Window):
    __slots__ = ()
    takes = "truth"

    def add(self, time: int, sample: Any) -> bool:
        return False


class _PeakSeries(Series):
    def __init__(self, peak: Peak) -> None:
        super().__init__(_Peaks, 0)
        self.peak = peak

    def new_window(self, device: str | None) -> Window:
        window = _Peaks(0)
        window.peak, window.device = self.peak, device
        return window


class Measure:
    def __init__(self, trigger: BoundTrigger) -> None:
        self.trigger, self.series, self._peaks = trigger, list[Series](), dict[str, Peak]()
        if not (condition := trigger.rule.condition):
            return
        self.series.append(Series(_Truths, 0))
        self.series[0].bind(trigger, condition)
        for text, left, peak in _comparisons(condition.tree, True):
            if self._peaks.setdefault(text, peak) is peak:
                self.series.append(_PeakSeries(peak))
                self.series[-1].bind(trigger, Expression(peak.left, left))

    @property
    def was_known(self) -> bool:
        """A silence is known once a device has been heard, or is expected."""
        trigger = self.trigger
        if trigger.rule.silence:
            return any(trigger.heard(device) is not None for device in trigger.devices()) or bool(
                trigger.context.expected
            )
        return bool(self.series[0].by_device)

    @property
    def peaks(self) -> dict[str, Peak]:
        """Of the comparisons whose left side has had a number."""
        return {text: peak for text, peak in self._peaks.items() if peak.low <= peak.high}


def _comparisons(node: Any, wanted: bool) -> Iterator[tuple[str, ast.expr, Peak]]:
    match node:
        case ast.UnaryOp(op=ast.Not()):
            yield from _comparisons(node.operand, not wanted)
        case ast.BoolOp():
            for operand in node.values:
                yield from _comparisons(operand, wanted)
        case ast.Compare(left, [op], [right]) if type(op) in _SIGNS:
            sign, turned, _ = _SIGNS[type(op)].split()
            left, right, sign = (left, right, sign) if inputs_of(left) else (right, left, turned)
            limit = (
                right.value if isinstance(right, ast.Constant) and type(right.value) in (int, float) else None
            )
            yield node.source, left, Peak(left.source, sign if wanted else _BY_SIGN[sign][2], limit)  # type: ignore[attr-defined, arg-type]
