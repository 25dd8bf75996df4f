"""The numbers of a trigger that are searched, the values that each may take, and the rule that they make."""

import ast
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation
from itertools import pairwise, product
from typing import Any

import numpy as np

from data_collection.trigger_rule import ONCE, TriggerRule
from infrastructure.errors import InputError
from infrastructure.times import DAY, HOUR, MILLISECOND, MINUTE, SECOND, parse_duration
from telemetry.expressions import parse_expression
from telemetry.expressions.functions import FUNCTIONS, Kind
from workbench.tuning.evaluations import ORDERINGS, Evaluations

HOLD = "hold"
MAX_STEPS = 150  # across the data's range
MAX_VALUES = 10_000  # from one --vary
_FACTORS = (*(step / 20 for step in range(1, 31)), 1.75, 2, 2.5, 3, 4, 5, 7, 10)
_HOLDS = (
    *(count * MILLISECOND for count in (1, 2, 5, 10, 20, 50, 100, 200, 300, 500)),
    *(count * unit for unit in (SECOND, MINUTE) for count in (1, 2, 3, 5, 10, 15, 20, 30, 45)),
    *(int(count * HOUR) for count in (1, 1.5, 2, 3, 4, 5, 6, 8, 10, 12, 18)),
    *(count * DAY for count in (1, 2, 3, 5, 7, 14, 30)),
)

# A candidate: for each number, and then for the hold, a place among its values.
Point = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Number:
    """As it stands in the text of `condition` or `clear`."""

    setting: str
    start: int  # in bytes
    stop: int
    value: float
    is_searched: bool = False  # without being named in --vary
    spans: tuple[str, ...] = ()  # the expressions whose range it takes; with none, it stays near its value
    is_upper: bool = False  # they must be below it
    is_in_input: bool = False  # inside a window or a fleet function, which only the engine can work out


class Variations:
    """A rule's numbers, and the values that `--vary` gives them. This needs no data, so mistakes show early."""

    def __init__(self, rule: TriggerRule, options: Sequence[str] = ()) -> None:
        self.rule = rule
        numbers = [*_numbers_in(rule, "condition"), *_numbers_in(rule, "clear")]
        self.takes_hold = not (rule.count or rule.silence or rule.expect)
        self.given: dict[Any, list[Any]] = {}  # by HOLD, or by a number's value
        for option in options:
            try:
                name, values = self._read(option, numbers)
            except InputError as mistake:
                raise InputError(mistake.message, place=f"--vary {option}") from None
            self.given[name] = sorted({*values, *self.given.get(name, ())})
        self.numbers = [number for number in numbers if number.is_searched or number.value in self.given]
        self.fixed = [number for number in numbers if number not in self.numbers]
        if not (self.numbers or self.takes_hold):
            raise InputError(f'trigger "{rule.key}" has no limit to search, and cannot have a hold.')

    def _read(self, option: str, numbers: list[Number]) -> tuple[Any, list[Any]]:
        name, _, values = (part.strip() for part in option.partition("="))
        if not values:
            raise InputError("Write it as hold=0,1h,4h or as 60=40:80:2, where 60 is a number in the rule.")
        if name.lower() == HOLD:
            if not self.takes_hold:
                raise InputError("A trigger with count, silence or expect cannot have a hold.")
            return HOLD, _listed(values, parse_duration)
        try:
            value = float(name)
        except ValueError:
            value = math.nan
        if value not in (own := [number.value for number in numbers]):
            choices = ", ".join([*map(number_text, dict.fromkeys(own)), *[HOLD] * self.takes_hold])
            raise InputError(f'"{name}" is no number in the condition or clear. These can vary: {choices}.')
        return value, list(map(float, _listed(values, _decimal)))


class Space:
    def __init__(self, variations: Variations, evaluations: Evaluations, label_length: int) -> None:
        self.rule, self.numbers, given = variations.rule, variations.numbers, variations.given
        holds = given.get(HOLD) or (self._holds(evaluations, label_length) if variations.takes_hold else [0])
        self.values = [
            *(given.get(one.value) or self._values(one, evaluations) for one in self.numbers),
            holds,
        ]
        self.sizes = list(map(len, self.values))
        own = [*(number.value for number in self.numbers), self.rule.hold]
        self.start: Point = tuple(
            int(np.abs(np.array(values, float) - value).argmin())
            for values, value in zip(self.values, own, strict=True)
        )
        # A `clear` that lies beyond its condition's limit stays there, unless both are given.
        self._ordered = [
            (low, high)
            for (low, below), (high, above) in product(enumerate(self.numbers), repeat=2)
            if below.setting != above.setting
            and below.spans == above.spans != ()
            and (below.is_upper, above.is_upper) == (True, False)
            and below.value <= above.value
            and not {below.value, above.value} <= given.keys()
        ]

    def __contains__(self, point: Point) -> bool:
        return all(0 <= place < size for place, size in zip(point, self.sizes, strict=True)) and all(
            self.values[low][point[low]] <= self.values[high][point[high]] for low, high in self._ordered
        )

    def neighbours(self, point: Point) -> list[Point]:
        """One step away, in one value."""
        moves = product(range(len(point)), (-1, 1))
        near = ((*point[:axis], point[axis] + step, *point[axis + 1 :]) for axis, step in moves)
        return [one for one in near if one in self]

    def rule_at(self, point: Point) -> TriggerRule:
        *chosen, hold = (values[place] for values, place in zip(self.values, point, strict=True))
        texts = {number.setting: getattr(self.rule, number.setting).text.encode() for number in self.numbers}
        for number, value in reversed(list(zip(self.numbers, chosen, strict=True))):
            if value != number.value:
                text = texts[number.setting]
                texts[number.setting] = (
                    text[: number.start] + number_text(value).encode() + text[number.stop :]
                )
        parsed: Any = {
            name: parse_expression(text.decode(), self.rule.variables) for name, text in texts.items()
        }
        return replace(self.rule, hold=int(hold), fire=ONCE if hold else self.rule.fire, **parsed)

    def _values(self, number: Number, evaluations: Evaluations) -> list[float]:
        seen = np.empty(0)
        with suppress(InputError):  # it reads the items of two comprehensions
            for text in number.spans:
                seen = np.append(seen, evaluations.numbers(parse_expression(text, self.rule.variables))[0])
        if not len(seen := seen[~np.isnan(seen)]):
            return sorted({number.value, *(float(f"{number.value * factor:.3g}") for factor in _FACTORS)})
        is_whole = bool((seen == seen.round()).all())
        values, width = {number.value}, math.inf
        for share in (0, 0.01, 0.1):  # so that a few wild readings leave no coarse steps among the rest
            low, high = np.quantile(seen, [share, 1 - share], method="nearest").tolist()
            if high - low < width / 4:
                values.update(_steps(low, high, is_whole))
                width = high - low
        return sorted(values)

    def _holds(self, evaluations: Evaluations, label_length: int) -> list[int]:
        steps = np.diff(evaluations.times)
        usual_step = np.median(steps[steps > 0]) if (steps > 0).any() else 0
        longest = label_length / 2
        shortest = max(min(0.9 * usual_step, longest / 10), longest / 500)
        return sorted({0, self.rule.hold, *(hold for hold in _HOLDS if shortest <= hold <= longest)})


def number_text(value: float) -> str:
    return repr(value).removesuffix(".0")


def _steps(low: float, high: float, is_whole: bool) -> list[float]:
    """Round numbers, from `low` or just below to `high` or just above."""
    least = max((high / MAX_STEPS - low / MAX_STEPS), 1 if is_whole else 0) or abs(low) / 10 or 1
    power = Decimal(10) ** math.floor(math.log10(least))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
    first, last = math.floor(Decimal(low) / step), math.ceil(Decimal(high) / step)
    return [float(count * step) for count in range(first, last + 1)]


def _decimal(text: str) -> Decimal:
    try:
        if math.isfinite(number := Decimal(text)):
            return number
    except (InvalidOperation, ValueError):
        pass
    raise InputError(f'"{text}" is not a number.')


def _listed(text: str, parse: Callable[[str], Any]) -> list[Any]:
    """Reads `1,2,5` and `FROM:TO:STEP`."""
    values = []
    for item in text.split(","):
        match [parse(part.strip()) for part in item.split(":")]:
            case [value]:
                values.append(value)
            case [first, last, step] if step > 0 and first <= last:
                if last - first >= MAX_VALUES * step:
                    raise InputError(f"A range has at most {MAX_VALUES:,} values. Take a longer step.")
                values += [first + count * step for count in range(int((last - first) // step) + 1)]
            case _:
                raise InputError("A range is FROM:TO:STEP and runs upwards, such as 40:80:2.")
    return values


def _numbers_in(rule: TriggerRule, setting: str) -> Iterator[Number]:
    """In the order of the text. A checked tree has no positions, so the text is parsed again."""
    if not (expression := getattr(rule, setting)):
        return
    text = f"({expression.text}\n)"
    tree = ast.parse(text, mode="eval")
    line_starts = [-1]  # less the bracket
    for line in text.encode().splitlines(keepends=True):
        line_starts.append(line_starts[-1] + len(line))
    roles: dict[ast.AST, dict[str, Any]] = {}
    loops: dict[ast.AST, str] = {}  # the `for` of the comprehension that a node is in
    for node in ast.walk(tree):
        match node:
            case ast.GeneratorExp(_, [loop]) | ast.ListComp(_, [loop]):
                source = f" for {ast.unparse(loop.target)} in {ast.get_source_segment(text, loop.iter)}"
                loops |= {part: source + loops.get(node, "") for part in ast.walk(node) if part is not node}
            case ast.Compare(left, ops, others):
                for op, sides in zip(ops, pairwise([left, *others]), strict=True):
                    if type(op) in ORDERINGS:
                        lower, upper = sides if isinstance(op, ast.Lt | ast.LtE) else sides[::-1]
                        roles |= _roles(text, lower, upper, loops.get(node, ""))
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name(name)) if name in FUNCTIONS and FUNCTIONS[name].kind is not Kind.PLAIN:
                roles |= {literal: {"is_in_input": True} for literal in _literals(node)}
    for node in sorted(_literals(tree), key=lambda node: (node.lineno, node.col_offset)):
        start = line_starts[node.lineno - 1] + node.col_offset
        stop = line_starts[node.end_lineno - 1] + node.end_col_offset
        yield Number(setting, start, stop, ast.literal_eval(node), **roles.get(node, {}))


def _roles(text: str, lower: ast.expr, upper: ast.expr, loop: str) -> dict[ast.AST, dict[str, Any]]:
    """The numbers of `lower < upper` that are worth a search, each with its settings as a Number."""

    def spanning(node: ast.expr, is_upper: bool = False) -> dict[str, Any]:
        source = ast.get_source_segment(text, node)
        spans = (f"min({source}{loop})", f"max({source}{loop})") if loop else (source,)
        return {"is_searched": True, "spans": spans, "is_upper": is_upper}

    if not (_is_literal(lower) or _is_literal(upper)):
        return {term: {"is_searched": True} for term in (*_terms(lower), *_terms(upper))}
    side, limit = (lower, upper) if _is_literal(upper) else (upper, lower)
    match side:  # any other number beside a limit, such as a unit's factor, would only repeat its search
        case ast.Call(ast.Name("abs"), [ast.BinOp(signal, ast.Sub(), centre)]) if _is_literal(centre):
            return {limit: spanning(side, limit is upper), centre: spanning(signal)}
    return {limit: spanning(side, limit is upper)}


def _terms(node: ast.expr) -> Iterator[ast.expr]:
    """The numbers in plain arithmetic, and so no index, mask, exponent or argument."""
    if _is_literal(node):
        yield node
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub | ast.Mult | ast.Div):
        yield from (*_terms(node.left), *_terms(node.right))


def _literals(node: ast.AST) -> Iterator[Any]:
    if _is_literal(node):
        yield node
    else:
        for child in ast.iter_child_nodes(node):
            yield from _literals(child)


def _is_literal(node: ast.AST) -> bool:
    """A number, with its sign."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.UAdd):
        node = node.operand
    return isinstance(node, ast.Constant) and type(node.value) in (int, float) and node.value < 1e300  # type: ignore[operator]
