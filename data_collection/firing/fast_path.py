"""The fast path: Python that is written for one topic, and says which of its triggers a message concerns.

A trigger needs evaluating only if its truth differs from the one that its state rests on. The written function
works out each truth, and flips the trigger's bit if it is true. Where it cannot be sure it sets the bit, and the
trigger is evaluated. The plain version evaluates every trigger, and a property test holds the two equal.

For `temp > 90` and `temp > 110 and mode == "run"` it is, in outline:

    while True:                                     # the index: thresholds in order, up to the first that is shut
        if temp <= 90: break
        result ^= bit0
        if temp <= 110: break
        if mode is None or mode == "run": result ^= bit1
        break
"""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from operator import itemgetter
from typing import Any, NamedTuple

from data_collection.firing.actions import Cause
from data_collection.firing.conditions import ConditionTrigger
from data_collection.firing.fast_inputs import Code, Inputs, Mode, is_input, is_numeric, row_lines
from data_collection.firing.last_values import STEADY_LAG, DeviceState, TopicState, take_step
from data_collection.firing.samples import MAX_SAMPLE, Series
from data_collection.firing.sliding import FILLING, TOO_FEW
from data_collection.firing.states import IDLE, DeviceTriggers
from data_collection.firing.trigger import STALE
from infrastructure.times import EARLIEST, NEVER
from telemetry.expressions import Expression, Kind, Unknown
from telemetry.expressions.operators import is_word
from telemetry.fields import ABSENT

# Takes a device's state with the message stored, its triggers, and their `holding` bits. Gives those to evaluate.
Selector = Callable[[DeviceState, DeviceTriggers, int], int]
# Gives the place at which it stopped. If it has stored that message, also the triggers to evaluate.
UsualLoop = Callable[..., tuple[int, int | None]]

MAX_INLINE = 64  # thresholds of one index; the rest are written when a value first passes them
MIN_LOOKED_UP = 8  # triggers that ask for a word in one field, from which on they are found by a dict
MAX_REMEMBERED = 1000
_MISSING = {id(None), id(ABSENT), id(STALE), id(FILLING), id(TOO_FEW)}
_SHUT: dict[type, str] = {ast.Gt: "<=", ast.GtE: "<", ast.Lt: ">=", ast.LtE: ">"}
_MIRRORED = {ast.Gt: ast.Lt, ast.GtE: ast.LtE, ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Eq: ast.Eq}


class _Bound(NamedTuple):
    """A comparison with a constant, without which a condition cannot be true."""

    node: ast.expr
    side: ast.expr
    op: type
    constant: Any


def selector(
    topic: TopicState, triggers: list[ConditionTrigger], mode: Mode, examples: Sequence[DeviceState] = ()
) -> Selector:
    writer = _Writer(topic, mode, examples)
    lines = writer.conditions(triggers)
    if with_clear := [trigger for trigger in triggers if trigger.rule.clear]:
        clears = _lazily(lambda: (inner := _Writer(topic, mode)).finish(inner.clears(with_clear)))
        lines.append(f"if active.opened: result = {writer.name(clears)}(state, active, result)")
    return writer.finish(lines, otherwise=_lazily(partial(selector, topic, triggers, mode)))


_USUAL_LOOP = """\
for place in range(start, stop):
 state = get(device := devices[place])
 if state is None or state.trusts_next or state.origin is not origin: return place, None
 time, now, payload = times[place], arrivals[place], payloads[place]
 if not state.time < time <= now < due: return place, None
 if state.due is not NEVER and time >= state.due: return place, None
 active = by_device(device)
 if active is not None and active.timed and active.timed & everyone: return place, None
 try:
  before = state.row
  {read}
 except Exception: return place, None
 if absent != state.absent{has_other_keys}: return place, None
 if (step := time - state.time) != state.step:
  if step > STEADY_LAG and state.is_set_right(time, now): return place, None
  take_step(state, time)
 {keep_previous}
 state.time = time; state.anchor = state.received = now; state.row = row; state.behind = None
 {keep_values}
 touch(state)
 concerned = select(state, IDLE, 0) if active is None else select(state, active, active.holding & everyone)
 if concerned: return place, concerned
return stop, None"""


def usual_loop(
    topic: TopicState, select: Selector, everyone: int, examples: Sequence[DeviceState]
) -> UsualLoop:
    """Does what `Triggers.take` does with messages that are like their device's last, and concern no trigger."""
    code, keeps = Code(), topic.keeps_values
    source = _USUAL_LOOP.format(
        read="\n  ".join(row_lines(code, topic, examples)[0]),
        has_other_keys=" or tuple(payload) != state.keys" * keeps,
        keep_previous=f"{code.name(topic.keep_previous)}(state, row, absent)" * bool(topic.with_previous),
        keep_values="state.values = payload" * keeps,
    )
    known = {"select": select, "everyone": everyone, "take_step": take_step, "IDLE": IDLE, "NEVER": NEVER}
    known["STEADY_LAG"] = STEADY_LAG
    arguments = "start, stop, due, payloads, devices, times, arrivals, origin, get, by_device, touch"
    return code.function(arguments, source.splitlines(), known)


def plain_sampler(topic: TopicState, all_series: Sequence[Any]) -> Selector:
    """Takes a stored message's samples, and adds to the result the triggers whose timers they may have moved."""

    def sample(state: DeviceState, active: DeviceTriggers, result: int) -> int:
        cause = Cause(topic, absent=state.absent, now=state.received)
        for series in all_series:
            if series.reader.fields[topic] & ~state.absent:
                result |= series.sample(state.device, state.time, cause)
        return result

    return sample


def sampler(topic: TopicState, all_series: Sequence[Series], examples: Sequence[DeviceState]) -> Selector:
    """Does what `plain_sampler` does, and hands over to it for a new device and for an unusual value."""
    code, lines = Inputs(topic, Mode.LIVE, examples), []
    for series in all_series:
        reader, tree, takes = series.reader, series.expression.tree, series.kind.takes
        plainly = f"result = {code.name(plain_sampler(topic, [series]))}(state, active, result)"
        if series.expression.uses(Kind.FLEET):
            lines.append(plainly)
            continue
        value, at, fields = (
            code.value(reader, tree, as_truth=takes == "truth"),
            code.moment(reader),
            reader.fields[topic],
        )
        if takes == "anything":
            value = code.known(code.raw(reader, tree)) if is_input(tree) else value
        elif takes == "number":
            value = value if is_numeric(tree) else code.number(value)
        is_usual = f"{value} is not None" if code.may_lack(value) else "True"
        is_usual += f" and {-MAX_SAMPLE} < {value} < {MAX_SAMPLE}" * (
            takes == "number" and code.may_lack(value)
        )
        sample = {"number": f"{value} + 0.0", "truth": value, "anything": "True"}[takes]
        lines += [
            f"window = {code.name(series.by_device)}.get(state.device)",
            f"if window is not None and {is_usual} and window.time <= {at} and not state.absent & {fields}:",
            f" {code.name(series.journal.extend)}((state.device, {at}, sample := {sample}))",
            f" if window.add({at}, sample): result |= {code.name(series.timed)}",
            f"else: {plainly}",
        ]
    return code.finish(lines, otherwise=plain_sampler(topic, all_series))


class _Writer(Inputs):
    def conditions(self, triggers: list[ConditionTrigger], by_words: bool = True) -> list[str]:
        by_word: dict[str, dict[str, list[ConditionTrigger]]] = defaultdict(lambda: defaultdict(list))
        rest: list[ConditionTrigger] = []
        for trigger in triggers:
            asked = next((bound for bound in _bounds(trigger) if bound.op is ast.Eq and by_words), None)
            group = by_word[self.known(self.raw(trigger, asked.side))][asked.constant] if asked else rest
            group.append(trigger)
        lines = []
        for local, groups in by_word.items():
            everyone = [trigger for group in groups.values() for trigger in group]
            if len(everyone) < MIN_LOOKED_UP:
                rest += everyone
                continue
            found = f"{self.name({word: self._later(group) for word, group in groups.items()})}.get({local})"
            found = f"{found} if type({local}) is str else {self.name(self._later(everyone))}"
            lines.append(f"if more := {found}: result = more(state, active, result)")
        by_threshold: dict[tuple[str, type], list[tuple[float, ConditionTrigger]]] = defaultdict(list)
        for trigger in rest:
            if bounds := [bound for bound in _bounds(trigger) if bound.op is not ast.Eq]:
                best = min(bounds, key=partial(self._cost, trigger)) if len(bounds) > 1 else bounds[0]
                by_threshold[self.value(trigger, best.side), best.op].append((best.constant, trigger))
            else:
                lines += self._trigger(trigger, is_open=False)
        return lines + [
            line for (local, op), gated in by_threshold.items() for line in self._index(local, op, gated)
        ]

    def clears(self, triggers: list[ConditionTrigger]) -> list[str]:
        return [line for trigger in triggers for line in self._trigger(trigger, is_open=True)]

    def _cost(self, trigger: ConditionTrigger, bound: _Bound) -> tuple[int, bool]:
        """The best to index by is seldom true, and simple."""
        values = (trigger.values(example.device, example.time, Cause()) for example in self.examples)
        truths = map(Expression("", bound.node).truth, values) if self.examples else ()
        return sum(truth is not False for truth in truths), not isinstance(bound.side, ast.Name)

    def _index(self, local: str, op: type, gated: list[tuple[float, ConditionTrigger]]) -> Iterator[str]:
        gated.sort(key=itemgetter(0), reverse=op in (ast.Lt, ast.LtE))
        yield "while True:"
        for place, (limit, trigger) in enumerate(gated[: MAX_INLINE + 1]):
            limit = float(limit) if abs(limit) < 2**53 else limit  # two floats compare fastest
            yield f" if {f'{local} is not None and ' * self.may_lack(local)}{local} {_SHUT[op]} {limit!r}: break"
            if place < MAX_INLINE:
                yield from (f" {line}" for line in self._trigger(trigger, is_open=False))
            else:
                yield f" result = {self.name(self._later([rest for _, rest in gated[place:]]))}(state, active, result)"
        yield " break"

    def _later(self, triggers: list[ConditionTrigger]) -> Selector:
        topic, mode = self.topic, self.mode
        return _lazily(
            lambda: (inner := _Writer(topic, mode)).finish(inner.conditions(triggers, by_words=False))
        )

    def _trigger(self, trigger: ConditionTrigger, is_open: bool) -> list[str]:
        rule, bit, parts = trigger.rule, self.name(trigger.bit), list[tuple[str, dict[str, str]]]()
        expression = rule.clear if is_open else rule.condition
        assert expression
        may_be_true = self._may_be(trigger, expression.tree, not is_open, parts)
        if rule.clear:
            may_be_true = f"{'' if is_open else 'not '}active.opened & {bit} and {may_be_true}"
        lines = [f"  result ^= {bit}"]
        if needed := dict.fromkeys(local for _, inputs in parts for local in inputs):
            # What the result then depends on: for each part, the first input that it lacks, or else its truth.
            key = "".join(
                "".join(
                    f"({n}, id({inputs[local]})) if {local} is None else " for n, local in enumerate(inputs)
                )
                + f"{source}, "
                for source, inputs in parts
            )
            fields, resolve = trigger.fields[self.topic], _resolver(trigger, self.topic, self.mode, is_open)
            carried = "True" if self.mode is Mode.CHECK else f"state.absent & {fields} != {fields}"
            lines = [
                f"  if {' and '.join(f'{local} is not None' for local in needed)}: result ^= {bit}",
                f"  elif {carried}: result = {self.name(resolve)}(({key}), state, active, result)",
            ]
        return ["try:", f" if {may_be_true}:", *lines, f"except Exception: result |= {bit}"]

    def _may_be(self, trigger: ConditionTrigger, node: ast.expr, wanted: bool, parts: list[Any]) -> str:
        """Source for whether the node may have the truth `wanted`. A part that lacks an input may have either."""
        match node:
            case ast.UnaryOp(op=ast.Not()):
                return self._may_be(trigger, node.operand, not wanted, parts)
            case ast.BoolOp():
                word = " and " if isinstance(node.op, ast.And) == wanted else " or "
                return f"({word.join(self._may_be(trigger, one, wanted, parts) for one in node.values)})"
        source, inputs = self._in_zone(trigger, node) or self.source(trigger, node, as_truth=True)
        if _may_do_without(node):  # then only an evaluation finds its result
            inputs = dict.fromkeys(inputs, "state")
        parts.append((source, inputs))
        return f"({''.join(f'{local} is None or ' for local in inputs)}{'' if wanted else 'not '}{source})"

    def _in_zone(self, trigger: ConditionTrigger, node: ast.expr) -> tuple[str, dict[str, str]] | None:
        """Most positions are nowhere near."""
        match node:
            case ast.Call(ast.Name("inside"), [lat, lon, ast.Constant(str(name)), _]) if is_input(
                lat
            ) and is_input(lon):
                if zone := trigger.context.zones.get(name):
                    raws = self.raw(trigger, lat), self.raw(trigger, lon)
                    y, x = (
                        self.let(f"{n} if {n} is not None and -{most} <= {n} <= {most} else None")
                        for n, most in zip(map(self.number, raws), (90.0, 180.0), strict=True)
                    )
                    near = "{} <= {y} <= {} and {} <= {x} <= {}".format(*map(float, zone.bounds), x=x, y=y)
                    return f"({near} and {self.name(zone)}.contains({y}, {x}))", {y: raws[0], x: raws[1]}
        return None


def _resolver(trigger: ConditionTrigger, topic: TopicState, mode: Mode, is_open: bool) -> Callable[..., int]:
    """For a trigger that lacks an input. Each way of lacking is evaluated once, and its result remembered."""
    remembered: dict[tuple, Any] = {}
    bit, tally = trigger.bit, trigger.context.actions.unevaluated
    counts = mode is Mode.LIVE

    def resolve(key: tuple, state: DeviceState, active: DeviceTriggers, result: int) -> int:
        if (truth := remembered.get(key)) is None:
            if len(remembered) >= MAX_REMEMBERED or any(
                type(one) is tuple and one[1] not in _MISSING for one in key
            ):
                return result | bit
            at, cause = (
                (EARLIEST, Cause()) if mode is Mode.CHECK else (state.time, Cause(topic, absent=state.absent))
            )
            truth = trigger.truth(state.device, trigger.moment(state.device, at, cause), cause, is_open)
            if type(truth) is Unknown and truth.is_error:
                return result | bit
            truth = remembered[key] = truth if type(truth) is bool else (trigger.key, truth.reason)
        if type(truth) is bool:
            return result ^ bit if truth else result
        if counts and not active.timed & bit and not trigger.rule.expect:
            tally[truth] += 1
        return result and result & ~bit

    return resolve


def _lazily(write: Callable[[], Selector]) -> Selector:
    written = cache(write)
    return lambda state, active, result: written()(state, active, result)


def _bounds(trigger: ConditionTrigger) -> Iterator[_Bound]:
    assert trigger.rule.condition
    nodes = [trigger.rule.condition.tree]
    for node in nodes:
        match node:
            case ast.BoolOp(op=ast.And()):
                nodes += node.values
            case ast.Compare(left, [op], [right]) if type(op) in _MIRRORED:
                for side, kind, other in ((left, type(op), right), (right, _MIRRORED[type(op)], left)):
                    fits = (
                        is_word(other) and is_input(side)
                        if kind is ast.Eq
                        else is_numeric(node, as_truth=True)
                    )
                    if fits and isinstance(other, ast.Constant) and not isinstance(side, ast.Constant):
                        yield _Bound(node, side, kind, other.value)


def _may_do_without(node: ast.AST) -> bool:
    """Whether it can have a result though one of its inputs is unknown."""
    match node:
        case _ if is_input(node):
            return False
        case ast.IfExp() | ast.BoolOp() | ast.GeneratorExp() | ast.Call(func=ast.Name("default")):
            return True
        case ast.Compare(ops=[ast.Is() | ast.IsNot()]):
            return True
        case ast.List(items):
            return not all(isinstance(item, ast.Constant) for item in items)
    return any(map(_may_do_without, ast.iter_child_nodes(node)))
