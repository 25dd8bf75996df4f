"""For the fast path: source that puts what triggers read into locals, each worked out once for a message.

A local is None where its input cannot be used. Given examples of the topic's devices, it leaves out those checks
for what the examples show to be usual: the function then begins by checking that all is as usual, in one go.
"""

import ast
import math
from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import lru_cache
from types import CodeType
from typing import Any

import orjson

from data_collection.firing.last_values import DeviceState, RowReader, TopicState
from data_collection.firing.trigger import HISTORY, NO_PREVIOUS, STALE, BoundTrigger
from infrastructure.times import EARLIEST
from telemetry.expressions import Unknown
from telemetry.expressions.compiled import NAMESPACE, python_source, truth_source
from telemetry.expressions.functions import FUNCTIONS
from telemetry.expressions.inputs import ZONES
from telemetry.fields import ABSENT, path_steps, read_field
from telemetry.values import as_number, is_null, number_in

USUAL_SHARE = 0.9
MAX_USUAL = 1e30  # up to five such numbers can be multiplied with no check for overflow
ORDERS = (ast.Gt, ast.GtE, ast.Lt, ast.LtE)
_UNCHECKED = (ast.Compare, ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Name, ast.Load, ast.cmpop)


class Mode(Enum):
    LIVE = auto()
    LATE = auto()  # other topics' values are those of the message's time
    CHECK = auto()  # of a changed rule against the last values: there is no message, and ages are left out


class Code:
    """Source, and the objects that it names. Users' text enters it only as the `repr` of a constant."""

    def __init__(self) -> None:
        self.fetches: list[str] = []
        self.lines: list[str] = []
        self._objects: dict[int, tuple[str, Any]] = {}
        self._locals: dict[str, str] = {}

    def name(self, value: Any) -> str:
        return self._objects.setdefault(id(value), (f"g{len(self._objects)}", value))[0]

    def let(self, source: str, may_raise: bool = False, is_fetch: bool = False) -> str:
        """A local that is worked out at the top, fetches first. It is None if it raises."""
        if source not in self._locals:
            local = self._locals[source] = f"v{len(self._locals)}"
            line, lines = f"{local} = {source}", self.fetches if is_fetch else self.lines
            lines += [f"try: {line}", f"except Exception: {local} = None"] if may_raise else [line]
        return self._locals[source]

    def function(self, arguments: str, body: list[str], known: dict[str, Any] | None = None) -> Any:
        namespace = NAMESPACE | _TOOLS | dict(self._objects.values()) | (known or {})
        exec(_compiled("\n ".join([f"def written({arguments}):", *body])), namespace)
        return namespace["written"]


@lru_cache(maxsize=256)  # all is written again whenever a rule changes
def _compiled(source: str) -> CodeType:
    return compile(source, "<fast path>", "exec")


def row_reader(topic: TopicState, examples: Sequence[DeviceState] = ()) -> RowReader:
    """Does what `TopicState.read_plainly` does."""
    code = Code()
    lines, may_raise = row_lines(code, topic, examples)
    lines.append("return row, absent")
    if may_raise:
        otherwise = f"except Exception: return {code.name(row_reader(topic))}(payload, before)"
        lines = ["try:", *(f" {line}" for line in lines), otherwise]
    return code.function("payload, before", lines)


def row_lines(code: Code, topic: TopicState, examples: Sequence[DeviceState]) -> tuple[list[str], bool]:
    """From `payload` and `before` to `row` and `absent`. Also whether they rely on usual fields, and so may raise."""
    lines = ["absent = 0"]
    usual = {n for n in topic.places.values() if _is_usual([not one.absent >> n & 1 for one in examples])}

    def key(step: Any) -> str:
        """A dict finds the JSON parser's own object for a key faster than an equal text."""
        return code.name(next(iter(orjson.loads(orjson.dumps({step: 0})))))

    dotted = set()
    for field, place in topic.places.items():
        *parents, last = steps = path_steps(field)
        lookup, holder = f"read_field(payload, {field!r})", "payload"
        if set(map(type, steps)) == {str} and place in usual:
            for parent in parents:
                holder = code.let(f"{holder}[{key(parent)}]")
            lines.append(f"f{place} = {holder}[{key(last)}]")
            dotted |= {field} if parents else set()
            continue
        if set(map(type, steps)) == {str}:
            for parent in parents:
                found = code.let(f"{holder}.get({key(parent)})")
                holder = code.let(f"{found} if type({found}) is dict else NOTHING")
            lookup = f"{holder}.get({key(last)}, ABSENT)"
            lookup = f"payload[{field!r}] if {field!r} in payload else {lookup}" if parents else lookup
        lines += [
            f"f{place} = {lookup}",
            f"if f{place} is ABSENT: absent |= {1 << place}; f{place} = before[{place}]",
        ]
    if dotted:  # a key that itself holds the dots wins over the path
        lines.append(f"if not {code.name(dotted)}.isdisjoint(payload): raise Exception")
    row = f"row = ({''.join(f'f{n}, ' for n in topic.places.values())})"
    return [*code.lines, *lines, row], bool(usual)


class Inputs(Code):
    def __init__(self, topic: TopicState, mode: Mode, examples: Sequence[DeviceState] = ()) -> None:
        super().__init__()
        self.topic, self.mode, self.examples = topic, mode, examples
        self.fetches.append(f"({''.join(f'f{place}, ' for place in topic.places.values())}) = state.row")
        self._numbers: dict[
            str, bool
        ] = {}  # of the locals that are usually numbers, whether that is relied on
        self._carried: dict[
            str, int
        ] = {}  # by the local of a state: the fields that its newest message usually has
        self._recent: dict[str, None] = {}  # that other topics' messages usually are

    def finish(self, lines: list[str], otherwise: Callable[..., int] | None = None) -> Callable[..., int]:
        """A function of `state, active, result`. `otherwise` does the same where something is not as usual."""
        numbers = ", ".join(local for local, is_relied_on in self._numbers.items() if is_relied_on)
        carried = [f"not {state}.absent & {fields}" for state, fields in self._carried.items()]
        usual = [*carried, *self._recent, *([f"hypot({numbers}) < {MAX_USUAL}"] if numbers else [])]
        check = [
            f"try: is_usual = {' and '.join(usual)}",
            "except Exception: is_usual = False",
            f"if not is_usual: return {self.name(otherwise)}(state, active, result)",
        ]
        body = [*self.fetches, *(check if usual else []), *self.lines, *lines, "return result"]
        return self.function("state, active, result", body)

    def may_lack(self, local: str) -> bool:
        return not self._numbers.get(local)

    def source(self, trigger: BoundTrigger, node: ast.expr, as_truth: bool) -> tuple[str, dict[str, str]]:
        """Also the locals that must not be None for it, from left to right, with what each was made from."""
        is_number, inputs = is_numeric(node, as_truth), dict[str, str]()
        tree = self._with_locals(trigger, node, self.number if is_number else self.known, inputs)
        needed = {local: raw for local, raw in inputs.items() if self.may_lack(local)}
        if (
            is_number
            and not needed
            and _needs_no_check(tree)
            and (isinstance(tree, ast.Compare) or not as_truth)
        ):
            return f"({ast.unparse(tree)})", needed
        names = {local: local for local in inputs} | {ZONES: self.name(trigger.context.zones)}
        return (truth_source if as_truth else python_source)(tree, names, inputs if is_number else ()), needed

    def value(self, trigger: BoundTrigger, node: ast.expr, as_truth: bool = False) -> str:
        """A local with the node's value."""
        if is_input(node) and not as_truth:
            return self.number(self.raw(trigger, node))
        source, needed = self.source(trigger, node, as_truth)
        lacks = " or ".join(f"{local} is None" for local in needed)
        return self.let(f"None if {lacks} else {source}" if lacks else source, may_raise=True)

    def number(self, raw: str) -> str:
        if raw in self._numbers:
            self._numbers[raw] = True
            return raw
        return self.let(
            f"{raw} if type({raw}) is float and not {raw} - {raw} or type({raw}) is int else number_in({raw})"
        )

    def known(self, raw: str) -> str:
        return self.let(f"{raw} if type({raw}) is str or type({raw}) is bool else unless_missing({raw})")

    def raw(self, trigger: BoundTrigger, node: Any) -> str:
        """A local with an input as `BoundTrigger.values` has it, but ABSENT or STALE where it is unknown."""
        match node:
            case ast.Call(args=[given, ast.Constant(fallback)]):
                value = self.raw(trigger, given)
                return self.let(f"{fallback!r} if {value} is ABSENT else default({value}, {fallback!r})")
            case ast.Compare(given, [op]):
                value, wanted = self.raw(trigger, given), isinstance(op, ast.Is)
                return self.let(f"{not wanted} if type({value}) is str else is_none({value}, {wanted})")
        function, variable = (one := trigger.inputs[node.id]).function, one.variable
        if series := trigger.computed.get(node.id):
            windows, at = self.name(series.by_device), self.moment(trigger)
            window = self.let(f"{windows}.get(state.device) or {self.name(series)}.window(state.device)")
            return self.let(f"{window}.value if {window}.time == {at} else {window}.at({at})")
        if one.schedule:
            at, is_known = self.moment(trigger), node.id in trigger.schedules
            return self.let(
                f"{self.name(trigger)}.is_during({node.id!r}, state.device, {at})" if is_known else "ABSENT"
            )
        if variable in trigger.attributes:
            return {"": self._attribute(trigger, trigger.attributes[variable]), "changed": "False"}.get(
                function, "ABSENT"
            )
        topic, place = trigger.sources[variable]
        state, is_check = self._state(topic), self.mode is Mode.CHECK
        value = last = (
            f"f{place}" if topic is self.topic else self.let(f"{state}.row[{place}]", is_fetch=True)
        )
        self._note_kind(last, [topic.state_for(example.device).row[place] for example in self.examples])
        carried = f"not state.absent & {1 << place}" if topic is self.topic and not is_check else "False"
        if (max_age := trigger.rule.max_age) and not is_check and not self._is_usually_fresh(trigger):
            is_fresh = f"{carried} or {last} is ABSENT or {self._age(trigger, topic, place)} <= {max_age}"
            value = self.let(f"{last} if {is_fresh} else STALE")
        if not function:
            return value
        before = self.let(f"{state}.previous.get({place}, NO_PREVIOUS) if {state}.previous else NO_PREVIOUS")
        between = f"{self._time(topic, place)} - {before}[1]" if function == "rate" else 0
        age = f"0 if {carried} else max(0, {self._age(trigger, topic, place)})" if function == "age" else 0
        call = f"{self.name(HISTORY[function])}({value}, {last}, {before}[0], {between}, {age}, {carried})"
        return self.let(
            f"False if {last} == {before}[0] is not None else {call}" if function == "changed" else call
        )

    def moment(self, trigger: BoundTrigger) -> str:
        """The message's time, or the device's newest on the trigger's other topics."""
        at = "state.time"
        for other in trigger.sources.values() if self.mode is Mode.LIVE else ():
            if other.topic is not self.topic:
                time, state = self._time(*other), self._state(other.topic)
                at = self.let(f"{time} if {time} > {at} and {state}.device == state.device else {at}")
        return at

    def _with_locals(
        self, trigger: BoundTrigger, node: Any, form: Callable[[str], str], inputs: dict[str, str]
    ) -> Any:
        if isinstance(node, list):
            return [self._with_locals(trigger, item, form, inputs) for item in node]
        if not isinstance(node, ast.AST) or isinstance(node, ast.Name) and not is_input(node):
            return node
        if is_input(node):
            raw = self.raw(trigger, node)
            inputs[local := form(raw)] = raw
            return ast.Name(local)
        fields = ast.iter_fields(node)
        return type(node)(**{name: self._with_locals(trigger, child, form, inputs) for name, child in fields})

    def _attribute(self, trigger: BoundTrigger, path: str) -> str:
        context = trigger.context
        listed = self.let(f"{self.name(context.devices)}.get(state.device)", is_fetch=True)
        is_plain = path_steps(path) == (path,)
        lookup = (
            f"{listed}.attributes.get({path!r}, ABSENT)"
            if is_plain
            else f"read_field({listed}.attributes, {path!r})"
        )
        local = self.let(f"{lookup} if {listed} else ABSENT", is_fetch=True)
        self._note_kind(local, [context.attribute(example.device, path) for example in self.examples])
        return local

    def _note_kind(self, local: str, values: list[Any]) -> None:
        if _is_usual([type(value) in (int, float) for value in values]):
            self._numbers.setdefault(local, False)

    def _is_usually_fresh(self, trigger: BoundTrigger) -> bool:
        """If so, it relies on each of the trigger's fields having come with a message of about this time."""
        ahead = trigger.rule.max_age // 10
        behind = trigger.rule.max_age - ahead
        pairs = [(one, topic) for one in self.examples for topic in trigger.fields]
        others = ((one.time, topic.state_for(one.device), trigger.fields[topic]) for one, topic in pairs)
        if not _is_usual(
            [not other.absent & fields and abs(time - other.time) <= behind for time, other, fields in others]
        ):
            return False
        for topic, fields in trigger.fields.items():
            state = self._state(topic)
            self._carried[state] = self._carried.get(state, 0) | fields
            if topic is not self.topic:
                self._recent[f"{-ahead} <= state.time - {state}.time <= {behind}"] = None
        return True

    def _state(self, topic: TopicState) -> str:
        if topic is self.topic:
            return "state"
        states, blank = self.name(topic.states), self.name(topic.blank)
        live = f"{states}.get(state.device) or {states}.get(None, {blank})"
        return self.let(
            f"{self.name(topic)}.state_at(state.device, state.time)" if self.mode is Mode.LATE else live,
            is_fetch=True,
        )

    def _time(self, topic: TopicState, place: int) -> str:
        state = self._state(topic)
        return self.let(f"time_of({state}, {place}) if {state}.absent & {1 << place} else {state}.time")

    def _age(self, trigger: BoundTrigger, topic: TopicState, place: int) -> str:
        return f"{self.moment(trigger)} - {self._time(topic, place)}"


def is_input(node: ast.AST) -> bool:
    """A name, or `default(name, constant)` or `name is None`, which are worked out with the names."""
    match node:
        case ast.Name(name):
            return hasattr(node, "input") and name != ZONES
        case ast.Call(ast.Name("default"), [ast.Name() as name, ast.Constant(value)]):
            return is_input(name) and value is not None
        case ast.Compare(ast.Name() as name, [ast.Is() | ast.IsNot()], [ast.Constant(None)]):
            return is_input(name) and name.id.isidentifier()
    return False


def is_numeric(node: ast.expr, as_truth: bool = False) -> bool:
    """Whether it reads every input as a number."""
    match node:
        case ast.Compare(left, [op], [right]) if as_truth and isinstance(op, (*ORDERS, ast.Eq, ast.NotEq)):
            may_be_texts = not isinstance(op, ORDERS) and is_input(left) and is_input(right)
            return not may_be_texts and is_numeric(left) and is_numeric(right)
        case _ if is_input(node):
            return not as_truth
        case ast.Constant(value):
            return type(value) in (int, float)
        case ast.BinOp(left, _, right):
            return is_numeric(left) and is_numeric(right)
        case ast.UnaryOp(ast.USub() | ast.UAdd() | ast.Invert(), operand):
            return is_numeric(operand)
        case ast.Call(ast.Name(name), arguments) if name in FUNCTIONS and FUNCTIONS[name].gives_number:
            return len(arguments) <= FUNCTIONS[name].numbers and all(map(is_numeric, arguments))
    return False


def _needs_no_check(tree: ast.expr) -> bool:
    """Sums, products and `abs` of usual numbers are what Python makes of them."""
    nodes = list(ast.walk(tree))
    return sum(isinstance(node, ast.Mult) for node in nodes) < 5 and all(
        isinstance(node, _UNCHECKED)
        or (isinstance(node, ast.Constant) and abs(node.value) < MAX_USUAL)  # type: ignore[arg-type]
        or (isinstance(node, ast.Call) and ast.unparse(node.func) == "abs")
        for node in nodes
    )


def _is_usual(found: list[bool]) -> bool:
    return bool(found) and sum(found) >= USUAL_SHARE * len(found)


def _unless_missing(value: Any) -> Any:
    return (
        None
        if value is ABSENT or type(value) is Unknown or (type(value) is float and value - value)
        else value
    )


def _default(value: Any, fallback: Any) -> Any:
    if value is None or type(value) is Unknown:
        return fallback
    return Unknown("for an evaluation to say") if as_number(value) is None else value


def _is_none(value: Any, wanted: bool) -> Any:
    return value if value is ABSENT or value is STALE else is_null(value) is wanted


_TOOLS: dict[str, Any] = {
    **{
        tool.__name__: tool
        for tool in (Exception, abs, bool, dict, id, int, math.hypot, number_in, range, read_field, tuple)
    },
    "ABSENT": ABSENT,
    "STALE": STALE,
    "NOTHING": {},
    "NO_PREVIOUS": NO_PREVIOUS,
    "unless_missing": _unless_missing,
    "default": _default,
    "is_none": _is_none,
    "time_of": lambda state, place: stamp.time if (stamp := state.stamp(place)) else EARLIEST,
}
