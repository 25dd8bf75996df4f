"""The fast path: Python that is written for one topic, and says which of its triggers a message concerns.

A trigger needs evaluating only if its truth differs from the one that its state rests on. The written function
works out each truth, and flips the trigger's bit if it is true. Where it cannot be sure it sets the bit, and the
trigger is evaluated. The plain version evaluates every trigger, and a property test holds the two equal.

For `temp > 90` and `temp > 110 and mode == "run"` it is, in outline:

    while True:                                     # the index: thresholds in order, up to the first that is shut
        if temp is not None and temp <= 90: break
        result ^= bit0                              # or, if temp is unknown, resolve0(...)
        if temp is not None and temp <= 110: break
        if mode is None or mode == "run": result ^= bit1
        break
"""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import cache, lru_cache
from operator import itemgetter
from types import CodeType
from typing import Any, NamedTuple

import orjson

from data_collection.firing.actions import Cause
from data_collection.firing.conditions import ConditionTrigger
from data_collection.firing.last_values import DeviceState, RowReader, TopicState
from data_collection.firing.states import DeviceTriggers
from data_collection.firing.trigger import HISTORY, NO_PREVIOUS, STALE
from infrastructure.times import EARLIEST
from telemetry.expressions import Unknown
from telemetry.expressions.compiled import NAMESPACE, python_source, truth_source
from telemetry.expressions.functions import FUNCTIONS
from telemetry.expressions.inputs import ZONES, Input
from telemetry.expressions.operators import is_word
from telemetry.fields import ABSENT, path_steps, read_field
from telemetry.values import as_number, is_null

# Takes a device's state with the message stored, its triggers, and their `holding` bits. Gives those to evaluate.
Selector = Callable[[DeviceState, DeviceTriggers, int], int]

MAX_INLINE = 64  # thresholds of one index; the rest are written when a value first passes them
MIN_LOOKED_UP = 8  # triggers that ask for a word in one field, from which on they are found by a dict
MAX_REMEMBERED = 1000
_MISSING = {id(None), id(ABSENT), id(STALE)}
_SHUT: dict[type, str] = {ast.Gt: "<=", ast.GtE: "<", ast.Lt: ">=", ast.LtE: ">"}
_MIRRORED = {ast.Gt: ast.Lt, ast.GtE: ast.LtE, ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Eq: ast.Eq}


class Mode(Enum):
    LIVE = auto()
    LATE = auto()  # other topics' values are those of the message's time
    CHECK = auto()  # of a changed rule against the last values: there is no message, and ages are left out


def row_reader(topic: TopicState) -> RowReader:
    """Does what `TopicState.read_plainly` does."""
    code = _Code()
    code.lines.append("absent = 0")
    for field, place in topic.places.items():
        *parents, last = steps = path_steps(field)
        lookup, holder = f"read_field(payload, {field!r})", "payload"
        if all(type(step) is str for step in steps):
            for parent in parents:
                found = code.let(f"{holder}.get({code.key(parent)})")
                holder = code.let(f"{found} if type({found}) is dict else NOTHING")
            lookup = f"{holder}.get({code.key(last)}, ABSENT)"
            lookup = f"payload[{field!r}] if {field!r} in payload else {lookup}" if parents else lookup
        code.lines += [
            f"f{place} = {lookup}",
            f"if f{place} is ABSENT: absent |= {1 << place}; f{place} = before[{place}]",
        ]
    return code.function(
        "payload, before", [f"return ({''.join(f'f{n}, ' for n in topic.places.values())}), absent"]
    )


def selector(topic: TopicState, triggers: list[ConditionTrigger], mode: Mode) -> Selector:
    writer = _Writer(topic, mode)
    lines = writer.conditions(triggers)
    if with_clear := [trigger for trigger in triggers if trigger.rule.clear]:
        clears = _lazily(lambda: (inner := _Writer(topic, mode)).finish(inner.clears(with_clear)))
        lines.append(f"if active.opened: result = {writer.name(clears)}(state, active, result)")
    return writer.finish(lines)


class _Code:
    """Source, and the objects that it names. Users' text enters it only as the `repr` of a constant."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._objects: dict[int, tuple[str, Any]] = {}
        self._locals: dict[str, str] = {}

    def name(self, value: Any) -> str:
        return self._objects.setdefault(id(value), (f"g{len(self._objects)}", value))[0]

    def key(self, key: Any) -> str:
        """A dict finds the JSON parser's own object for a key faster than an equal text."""
        return self.name(next(iter(orjson.loads(orjson.dumps({key: 0})))))

    def let(self, source: str, may_raise: bool = False) -> str:
        """A local that is worked out once, at the top. It is None if it raises."""
        if source not in self._locals:
            local = self._locals[source] = f"v{len(self._locals)}"
            line = f"{local} = {source}"
            self.lines += [f"try: {line}", f"except Exception: {local} = None"] if may_raise else [line]
        return self._locals[source]

    def function(self, arguments: str, body: list[str]) -> Any:
        namespace = NAMESPACE | _TOOLS | dict(self._objects.values())
        exec(_compiled("\n ".join([f"def written({arguments}):", *self.lines, *body])), namespace)
        return namespace["written"]


@lru_cache(maxsize=256)  # all is written again whenever a rule changes
def _compiled(source: str) -> CodeType:
    return compile(source, "<fast path>", "exec")


class _Part(NamedTuple):
    """A piece that `and`, `or` and `not` join."""

    inputs: dict[
        str, str
    ]  # the locals that it needs, each None if it cannot be used, and what they were made from
    source: str  # its truth, if they can


class _Writer(_Code):
    def __init__(self, topic: TopicState, mode: Mode) -> None:
        super().__init__()
        self.topic, self.mode = topic, mode
        row = "".join(f"f{place}, " for place in topic.places.values())
        self.lines += [f"({row}) = state.row"]

    def finish(self, lines: list[str]) -> Selector:
        return self.function("state, active, result", [*lines, "return result"])

    def conditions(self, triggers: list[ConditionTrigger], by_words: bool = True) -> list[str]:
        by_word: dict[str, dict[str, list[ConditionTrigger]]] = defaultdict(lambda: defaultdict(list))
        rest: list[ConditionTrigger] = []
        for trigger in triggers:
            asked = next((pair for pair in _required(trigger) if pair[1] is ast.Eq and by_words), None)
            (by_word[self._known(self._raw(trigger, asked[0]))][asked[2]] if asked else rest).append(trigger)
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
            if bounds := [pair for pair in _required(trigger) if pair[1] is not ast.Eq]:
                side, op, limit = min(bounds, key=lambda pair: not isinstance(pair[0], ast.Name))
                by_threshold[self._number(trigger, side), op].append((limit, trigger))
            else:
                lines += self._trigger(trigger, is_open=False)
        for (local, op), gated in by_threshold.items():
            gated.sort(key=itemgetter(0), reverse=op in (ast.Lt, ast.LtE))
            lines.append("while True:")
            for place, (limit, trigger) in enumerate(gated[: MAX_INLINE + 1]):
                lines.append(f" if {local} is not None and {local} {_SHUT[op]} {limit!r}: break")
                if place < MAX_INLINE:
                    lines += [f" {line}" for line in self._trigger(trigger, is_open=False)]
                else:
                    more = self._later([trigger for _, trigger in gated[place:]])
                    lines.append(f" result = {self.name(more)}(state, active, result)")
            lines.append(" break")
        return lines

    def clears(self, triggers: list[ConditionTrigger]) -> list[str]:
        return [line for trigger in triggers for line in self._trigger(trigger, is_open=True)]

    def _later(self, triggers: list[ConditionTrigger]) -> Selector:
        topic, mode = self.topic, self.mode
        return _lazily(
            lambda: (inner := _Writer(topic, mode)).finish(inner.conditions(triggers, by_words=False))
        )

    def _trigger(self, trigger: ConditionTrigger, is_open: bool) -> list[str]:
        rule, bit, parts = trigger.rule, self.name(trigger.bit), list[_Part]()
        expression = rule.clear if is_open else rule.condition
        assert expression
        may_be_true = self._may_be(trigger, expression.tree, not is_open, parts)
        if rule.clear:
            may_be_true = f"{'' if is_open else 'not '}active.opened & {bit} and {may_be_true}"
        needed = dict.fromkeys(local for part in parts for local in part.inputs)
        # What the result depends on, if not all is known: for each part, its truth or the first input that it lacks.
        key = "".join(
            "".join(
                f"({n}, id({raw})) if {local} is None else "
                for n, (local, raw) in enumerate(part.inputs.items())
            )
            + f"{part.source}, "
            for part in parts
        )
        fields = trigger.fields[self.topic]
        carried = "True" if self.mode is Mode.CHECK else f"state.absent & {fields} != {fields}"
        resolve = self.name(_resolver(trigger, self.topic, self.mode, is_open))
        return [
            "try:",
            f" if {may_be_true}:",
            f"  if {' and '.join(f'{local} is not None' for local in needed) or True}: result ^= {bit}",
            f"  elif {carried}: result = {resolve}(({key}), state, active, result)",
            f"except Exception: result |= {bit}",
        ]

    def _may_be(self, trigger: ConditionTrigger, node: ast.expr, wanted: bool, parts: list[_Part]) -> str:
        """Source for whether the node may have the truth `wanted`. A part that lacks an input may have either."""
        match node:
            case ast.UnaryOp(op=ast.Not()):
                return self._may_be(trigger, node.operand, not wanted, parts)
            case ast.BoolOp():
                word = " and " if isinstance(node.op, ast.And) == wanted else " or "
                return f"({word.join(self._may_be(trigger, one, wanted, parts) for one in node.values)})"
        parts.append(part := self._part(trigger, node))
        return f"({''.join(f'{local} is None or ' for local in part.inputs)}{'' if wanted else 'not '}{part.source})"

    def _part(self, trigger: ConditionTrigger, node: ast.expr) -> _Part:
        zones = trigger.context.zones
        match node:
            case ast.Call(ast.Name("inside"), [lat, lon, ast.Constant(str(zone)), _]) if (
                zone in zones and _is_input(lat) and _is_input(lon)
            ):
                raws = self._raw(trigger, lat), self._raw(trigger, lon)
                y, x = (
                    self.let(f"{n} if {n} is not None and -{most} <= {n} <= {most} else None")
                    for n, most in zip(map(self._as_number, raws), (90, 180), strict=True)
                )
                south, north, west, east = zones[zone].bounds
                near = f"{south!r} <= {y} <= {north!r} and {west!r} <= {x} <= {east!r}"
                return _Part(
                    {y: raws[0], x: raws[1]}, f"({near} and {self.name(zones[zone])}.contains({y}, {x}))"
                )
        is_numeric = _is_numeric(node, as_truth=True)
        inputs: dict[str, str] = {}
        tree = self._with_locals(trigger, node, self._as_number if is_numeric else self._known, inputs)
        names = {local: local for local in inputs} | {ZONES: self.name(zones)}
        if any(isinstance(one, ast.IfExp | ast.BoolOp) or _forgives(one) for one in ast.walk(tree)):
            inputs = dict.fromkeys(
                inputs, "state"
            )  # it may have a result even so, which only an evaluation finds
        return _Part(inputs, truth_source(tree, names, inputs if is_numeric else ()))

    def _number(self, trigger: ConditionTrigger, node: ast.expr) -> str:
        """A local for a numeric expression."""
        inputs: dict[str, str] = {}
        tree = self._with_locals(trigger, node, self._as_number, inputs)
        if isinstance(tree, ast.Name):
            return tree.id
        lacks = " or ".join(f"{local} is None" for local in inputs)
        return self.let(
            f"None if {lacks} else {python_source(tree, {one: one for one in inputs}, inputs)}", True
        )

    def _with_locals(
        self, trigger: ConditionTrigger, node: Any, form: Callable[[str], str], inputs: dict[str, str]
    ) -> Any:
        """A copy of the tree that reads locals, which are added to `inputs` from left to right."""
        if isinstance(node, list):
            return [self._with_locals(trigger, item, form, inputs) for item in node]
        if not isinstance(node, ast.expr):
            return node
        if _is_input(node):
            raw = self._raw(trigger, node)
            inputs[local := form(raw)] = raw
            return ast.Name(local)
        copied = {
            name: child if name == "func" else self._with_locals(trigger, child, form, inputs)
            for name, child in ast.iter_fields(node)
        }
        return type(node)(**copied)

    def _as_number(self, raw: str) -> str:
        return self.let(
            f"{raw} if type({raw}) is float and not {raw} - {raw} or type({raw}) is int else number_in({raw})"
        )

    def _known(self, raw: str) -> str:
        return self.let(f"{raw} if type({raw}) is str or type({raw}) is bool else unless_missing({raw})")

    def _raw(self, trigger: ConditionTrigger, node: ast.expr) -> str:
        """A local with an input as `BoundTrigger.values` has it, but ABSENT or STALE where it is unknown."""
        match node:
            case ast.Call(args=[given, ast.Constant(fallback)]):
                return self.let(f"default({self._raw(trigger, given)}, {fallback!r})")
            case ast.Compare(given, [op]):
                return self.let(f"is_none({self._raw(trigger, given)}, {isinstance(op, ast.Is)})")
        assert isinstance(node, ast.Name)
        function, variable = Input.named(node.id)
        if variable in trigger.attributes:
            path, listed = (
                trigger.attributes[variable],
                self.let(f"{self.name(trigger.context.devices)}.get(state.device)"),
            )
            lookup = f"{listed}.attributes.get({path!r}, ABSENT)"
            lookup = lookup if path_steps(path) == (path,) else f"read_field({listed}.attributes, {path!r})"
            return (
                "False"
                if function == "changed"
                else self.let(f"{lookup} if {listed} and {not function} else ABSENT")
            )
        topic, place = trigger.sources[variable]
        state, is_check = self._state(topic), self.mode is Mode.CHECK
        value = last = f"f{place}" if topic is self.topic else self.let(f"{state}.row[{place}]")
        carried = f"not state.absent & {1 << place}" if topic is self.topic and not is_check else "False"
        if (max_age := trigger.rule.max_age) and not is_check:
            is_fresh = f"{carried} or {last} is ABSENT or {self._age(trigger, topic, place)} <= {max_age}"
            value = self.let(f"{last} if {is_fresh} else STALE")
        if not function:
            return value
        before = self.let(f"{state}.previous.get({place}, NO_PREVIOUS) if {state}.previous else NO_PREVIOUS")
        between = f"{self._time(topic, place)} - {before}[1]" if function == "rate" else 0
        age = f"0 if {carried} else max(0, {self._age(trigger, topic, place)})" if function == "age" else 0
        return self.let(
            f"{self.name(HISTORY[function])}({value}, {last}, {before}[0], {between}, {age}, {carried})"
        )

    def _state(self, topic: TopicState) -> str:
        if topic is self.topic:
            return "state"
        if self.mode is Mode.LATE:
            return self.let(f"{self.name(topic)}.state_at(state.device, state.time)")
        states = self.name(topic.states)
        return self.let(f"{states}.get(state.device) or {states}.get(None, {self.name(topic.blank)})")

    def _time(self, topic: TopicState, place: int) -> str:
        state = self._state(topic)
        return self.let(f"time_of({state}, {place}) if {state}.absent & {1 << place} else {state}.time")

    def _age(self, trigger: ConditionTrigger, topic: TopicState, place: int) -> str:
        at = "state.time"  # or the device's newest time on the trigger's other topics
        for other in trigger.sources.values() if self.mode is Mode.LIVE else ():
            if other.topic is not self.topic:
                time, state = self._time(*other), self._state(other.topic)
                at = self.let(f"{time} if {time} > {at} and {state}.device == state.device else {at}")
        return f"{at} - {self._time(topic, place)}"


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
        if counts and not active.timed & bit:
            tally[truth] += 1
        return result and result & ~bit

    return resolve


def _lazily(write: Callable[[], Selector]) -> Selector:
    written = cache(write)
    return lambda state, active, result: written()(state, active, result)


def _required(trigger: ConditionTrigger) -> Iterator[tuple[ast.expr, type, Any]]:
    """The comparisons with a constant without which its condition cannot be true."""
    assert trigger.rule.condition
    nodes = [trigger.rule.condition.tree]
    for node in nodes:
        match node:
            case ast.BoolOp(op=ast.And()):
                nodes += node.values
            case ast.Compare(left, [op], [right]) if type(op) in _MIRRORED:
                for side, kind, limit in ((left, type(op), right), (right, _MIRRORED[type(op)], left)):
                    if not isinstance(limit, ast.Constant) or isinstance(side, ast.Constant):
                        continue
                    if (
                        is_word(limit) and _is_input(side)
                        if kind is ast.Eq
                        else _is_numeric(node, as_truth=True)
                    ):
                        yield side, kind, limit.value


def _is_input(node: ast.expr) -> bool:
    """A name, or `default(name, constant)` or `name is None`, which are worked out with the names."""
    match node:
        case ast.Name(name):
            return name != ZONES
        case ast.Call(ast.Name("default"), [ast.Name(), ast.Constant(value)]):
            return value is not None
        case ast.Compare(ast.Name(name), [ast.Is() | ast.IsNot()], [ast.Constant(None)]):
            return name.isidentifier()
    return False


def _forgives(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=ast.Name("default")) | ast.Compare(ops=[ast.Is() | ast.IsNot()]) | ast.List():
            return not isinstance(node, ast.List) or not all(
                isinstance(one, ast.Constant) for one in node.elts
            )
    return False


def _is_numeric(node: ast.expr, as_truth: bool = False) -> bool:
    """Whether it reads every input as a number."""
    match node:
        case ast.Compare(left, [op], [right]) if as_truth and (
            type(op) in _MIRRORED or type(op) is ast.NotEq
        ):
            may_be_texts = type(op) not in _SHUT and _is_input(left) and _is_input(right)
            return not may_be_texts and _is_numeric(left) and _is_numeric(right)
        case _ if _is_input(node):
            return not as_truth
        case ast.Constant(value):
            return type(value) in (int, float)
        case ast.BinOp(left, _, right):
            return _is_numeric(left) and _is_numeric(right)
        case ast.UnaryOp(ast.USub() | ast.UAdd() | ast.Invert(), operand):
            return _is_numeric(operand)
        case ast.Call(ast.Name(name), arguments) if name in FUNCTIONS and FUNCTIONS[name].gives_number:
            return len(arguments) <= FUNCTIONS[name].numbers and all(map(_is_numeric, arguments))
    return False


def _number_in(value: Any) -> float | None:
    number = int(value) if type(value) is bool else as_number(value)
    return number if type(number) in (int, float) and not is_null(number) else None


def _default(value: Any, fallback: Any) -> Any:
    if value is ABSENT or value is None or value is STALE:
        return fallback
    return Unknown("for an evaluation to say") if as_number(value) is None else value


def _is_none(value: Any, wanted: bool) -> Any:
    return value if value is ABSENT or value is STALE else is_null(value) is wanted


_TOOLS: dict[str, Any] = {
    **{tool.__name__: tool for tool in (Exception, bool, dict, id, int, read_field)},
    "ABSENT": ABSENT,
    "STALE": STALE,
    "NOTHING": {},
    "NO_PREVIOUS": NO_PREVIOUS,
    "number_in": lambda value: None if value is ABSENT else _number_in(value),
    "unless_missing": lambda value: (
        None if value is ABSENT or type(value) is Unknown or is_null(value) else value
    ),
    "default": _default,
    "is_none": _is_none,
    "time_of": lambda state, place: stamp.time if (stamp := state.stamp(place)) else EARLIEST,
}
