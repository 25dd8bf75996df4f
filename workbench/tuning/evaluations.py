"""Every evaluation of a trigger, traced once, and from those the firings of a rule with other numbers.

This is fast code. Its plain version is the engine, in `Replay.backtest`.
"""

import ast
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache, reduce
from itertools import chain, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cacher.engine import Engine, Rules
from data_collection.firing.trigger import TraceStep
from data_collection.trigger_rule import EVERY, ONCE, TriggerRule
from infrastructure.times import EARLIEST, MAX_DURATION
from telemetry.expressions import Expression, Kind, Unknown
from telemetry.messages import Batch, OutageMark
from telemetry.topic_names import EVENTS_TOPIC, pulsar_name
from telemetry.values import as_number
from workbench.tuning.scoring import Firings

CACHE_BYTES = 100 * 2**20
# In this order `and` is the least, `or` the greatest, and `not` the mirror image.
FALSE, UNKNOWN, TRUE = 0, 1, 2
ORDERINGS = {ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal}
_EXACT = 2**53  # a float holds every whole number below it
_NO_VALUE = Unknown("has no value yet")
_MESSAGES, _AGES = "~messages", "~ages"  # the keys of the probes

Truths = NDArray[np.uint8]


class _Rows:
    """One device's evaluations."""

    def __init__(self) -> None:
        self.times: list[int] = []
        self.is_timer: list[bool] = []  # the check of a value that has passed `max_age`
        self.inputs: defaultdict[str, list[Any]] = defaultdict(list)

    def add(self, steps: list[TraceStep], names: Iterable[str], has_timers: bool) -> None:
        if has_timers:  # both probes see a message, but only the first sees a timer
            keys = [step.rule.key for step in steps]
            pairs = zip(keys, [*keys[1:], _AGES], strict=True)
            is_timer = [after == _AGES for key, after in pairs if key == _AGES]
            steps = [step for step in steps if step.rule.key == _AGES]
        else:
            is_timer = [False] * len(steps)
        self.is_timer += is_timer
        self.times += [step.time for step in steps]
        for name in names:
            self.inputs[name] += [step.values.get(name, _NO_VALUE) for step in steps]


class Evaluations:
    """By column. Each device's rows are followed by one that stands for the end of the input."""

    def __init__(
        self, around: Rules, rule: TriggerRule, items: Iterable[Batch | OutageMark], until: int | None = None
    ) -> None:
        names = {name for expression in rule.expressions for name in expression.inputs}
        by_device, clock = _traced(around, rule, names, items, until)
        own = (topic for topic in around.topics if pulsar_name(topic.name) in rule.topic_keys)
        end = clock - max((topic.max_delay for topic in own), default=0)
        self.devices, rows = list(by_device), by_device.values()
        self._ends = np.cumsum([len(one.times) + 1 for one in rows], dtype=np.int64) - 1
        self._is_timer = np.array([flag for one in rows for flag in (*one.is_timer, False)], bool)
        self.times = np.array([time for one in rows for time in (*one.times, max(end, *one.times))], np.int64)
        self.times -= self._is_timer  # it comes before a hold that ends at the same moment
        self._inputs = {
            name: list(chain.from_iterable((*one.inputs[name], _NO_VALUE) for one in rows)) for name in names
        }
        self.numbers = lru_cache(CACHE_BYTES // (8 * len(self.times) + 1) + 4)(self._numbers)
        self._each_truth = lru_cache(CACHE_BYTES // (len(self.times) + 1) + 4)(self._truth_by_row)

    def firings(self, rule: TriggerRule) -> Firings:
        """Of a rule that differs from the traced one only in its numbers, `hold` and `fire`."""
        assert rule.condition
        condition = self._truths(rule.condition.tree)
        if rule.fire == EVERY and not (rule.count or rule.cooldown):
            is_true = (condition == TRUE) & ~self._is_timer
            is_true[self._ends] = False
            places = np.flatnonzero(is_true)
            return Firings(self._ends.searchsorted(places), self.times[places])
        clear = self._truths(rule.clear.tree) if rule.clear else TRUE - condition
        truths = self._as_bytes(condition, rule), self._as_bytes(clear, rule)
        ends, times = self._ends.tolist(), self.times.data
        starts = [0, *(end + 1 for end in ends)]
        fired = [list(_fired(rule, times, *truths, *span)) for span in zip(starts, ends, strict=False)]
        devices = np.repeat(np.arange(len(fired)), list(map(len, fired)))
        return Firings(devices, np.fromiter(chain.from_iterable(fired), np.int64))

    def _as_bytes(self, truths: Truths, rule: TriggerRule) -> bytes:
        """A check of ages starts nothing, and cancels whatever waits on a result that is no longer true."""
        truths = np.where(self._is_timer, truths == TRUE, truths) if rule.max_age else truths.copy()
        truths[self._ends] = FALSE
        return truths.tobytes()

    def _truths(self, node: ast.expr) -> Truths:
        match node:
            case ast.BoolOp(op, values):
                return reduce(
                    np.minimum if isinstance(op, ast.And) else np.maximum, map(self._truths, values)
                )
            case ast.UnaryOp(ast.Not(), operand):
                return TRUE - self._truths(operand)
            case ast.Compare(left, [op], [right]) if type(op) in ORDERINGS:
                is_reversed = isinstance(left, ast.Constant)
                side, limit = (right, left) if is_reversed else (left, right)
                if (
                    isinstance(limit, ast.Constant)
                    and _is_plain(limit.value)
                    and type(limit.value) is not bool
                ):
                    numbers, is_unknown, is_exact = self.numbers(_expression(side))
                    if is_exact:
                        sides: Any = (limit.value, numbers) if is_reversed else (numbers, limit.value)
                        is_true = ORDERINGS[type(op)](*sides).view(np.uint8)
                        return is_true + is_true + is_unknown
        return self._each_truth(_expression(node))

    def _truth_by_row(self, expression: Expression) -> Truths:
        results = self._each(expression, expression.truth)
        return np.array(
            [TRUE if one is True else FALSE if one is False else UNKNOWN for one in results], np.uint8
        )

    def _numbers(self, expression: Expression) -> tuple[NDArray[np.float64], Truths, bool]:
        """Its values, where they are unknown (NaN), and whether numpy compares them all as the engine does."""
        is_input = isinstance(expression.tree, ast.Name)
        values = self._inputs[expression.tree.id] if is_input else self._each(expression, expression.evaluate)  # type: ignore[attr-defined]
        read = [one if type(one) is float else as_number(one) for one in values]
        numbers = np.array([one if type(one) is float or _is_plain(one) else np.nan for one in read], float)
        is_unknown = ~np.isfinite(numbers)
        numbers[is_unknown] = np.nan
        is_exact = not any(type(read[place]) is int for place in np.flatnonzero(is_unknown).tolist())
        return numbers, is_unknown.view(np.uint8), is_exact

    def _each(self, expression: Expression, evaluate: Callable[[dict[str, Any]], Any]) -> Iterator[Any]:
        names = list(expression.inputs)
        rows = zip(*map(self._inputs.get, names), strict=True) if names else repeat((), len(self.times))
        return map(evaluate, map(dict, map(zip, repeat(names), rows)))


def is_traceable(rule: TriggerRule) -> bool:
    """Whether one trace serves for all its limits and holds: they must not change what it is given, or when."""
    functions = {one.function for expression in rule.expressions for one in expression.inputs.values()}
    return not (
        rule.silence
        or rule.expect
        or rule.schedules  # only `fire: once` is evaluated at their borders
        or pulsar_name(EVENTS_TOPIC) in rule.topic_keys
        or functions & {"since", "time_true"}  # a timer runs where they cross the limit
        or (
            rule.max_age and (rule.uses(Kind.WINDOW) or rule.uses(Kind.FLEET))
        )  # checked again as a hold ends
    )


def _is_plain(value: Any) -> bool:
    return type(value) in (float, bool) or (type(value) is int and abs(value) < _EXACT)


def _expression(node: ast.expr) -> Expression:
    return Expression(ast.dump(node), node)


def _fired(
    rule: TriggerRule, times: memoryview, condition: bytes, clear: bytes, place: int, end: int
) -> Iterator[int]:
    """One device's firings, as `ConditionTrigger` makes them. It skips from one row that matters to the next."""
    hold, clear_hold, count, cooldown = rule.hold, rule.clear_hold, rule.count, rule.cooldown
    cooled, broken, counted, is_every = EARLIEST, -1, deque[int](), rule.fire == EVERY
    while (begun := condition.find(TRUE, place, end)) >= 0:
        place, at = begun + 1, times[begun]
        if count:
            counted.append(at)
            while counted[0] < at - rule.within:
                counted.popleft()
            if len(counted) < count:
                continue
            counted.clear()
        if is_every:
            if at >= cooled:
                yield at
                cooled = at + cooldown
            if not count:
                place = bisect_left(times, cooled, place, end)
            continue
        if broken < begun:
            broken = condition.find(FALSE, begun)
        due = at + hold if at + hold > cooled else cooled
        if due > times[broken] and due > at:
            place = broken
            continue
        yield due
        if cooldown:
            cooled = due + cooldown
        if due > at:
            place = bisect_left(times, due, place, broken)
        while (cleared := clear.find(TRUE, place, end)) >= 0 and clear_hold:
            place = clear.find(FALSE, cleared)
            if times[cleared] + clear_hold <= times[place]:
                cleared = bisect_left(times, times[cleared] + clear_hold, cleared, place) - 1
                break
        if cleared < 0:
            return
        place = cleared + 1


def _traced(
    around: Rules, rule: TriggerRule, names: set[str], items: Iterable[Batch | OutageMark], until: int | None
) -> tuple[dict[str | None, _Rows], int]:
    """Also where the clock stopped. Probes stand in for the rule: they read what it reads, and never fire."""

    def probe(key: str, is_true: bool, **settings: Any) -> TriggerRule:
        parts = [ast.Constant(is_true), *(expression.tree for expression in rule.expressions)]
        tree = ast.BoolOp(ast.Or() if is_true else ast.And(), parts) if rule.expressions else parts[0]
        condition = Expression(" ".join([key, *(one.text for one in rule.expressions)]), tree)
        return TriggerRule(
            key, rule.variables, condition, key, max_age=rule.max_age, per=rule.per, **settings
        )

    probes = [probe(_AGES, True, fire=ONCE, hold=MAX_DURATION)] if rule.max_age else []
    probes.append(probe(_MESSAGES, False, fire=rule.fire))
    trace: list[TraceStep] = []
    engine = Engine(replace(around, triggers=(*around.triggers, *probes)), keeps_values=False, trace=trace)
    by_device: defaultdict[str | None, _Rows] = defaultdict(_Rows)

    def collect() -> None:
        steps = defaultdict(list)
        for step in trace:
            if step.rule.key in (_MESSAGES, _AGES):
                steps[step.device].append(step)
        for device, own in steps.items():
            by_device[device].add(own, names, has_timers=bool(rule.max_age))
        trace.clear()
        engine.take_effects()

    for item in items:
        engine.feed(item)
        if len(trace) >= 2000:
            collect()
    engine.advance(EARLIEST if until is None else until)
    engine.finish()
    collect()
    return by_device, engine.clock
