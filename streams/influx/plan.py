"""What a SELECT asks for: the values to read or compute, and the columns that are made of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from infrastructure.times import SECOND
from streams.aggregates import storable
from streams.influx.schema import Schema
from streams.influx.transforms import TRANSFORMS
from streams.language.conditions import compile_value
from streams.language.formulas import (
    ANY_TYPE,
    Formula,
    argument_formula,
    check_known,
    evaluate,
    formula_of,
    is_function,
)
from streams.language.patterns import matcher
from streams.language.spelling import spell
from streams.language.syntax import (
    Arithmetic,
    Call,
    Column,
    Comparison,
    Constant,
    Duration,
    Expression,
    Logic,
    Name,
    Regex,
    Select,
    Wildcard,
    children,
    walk,
)
from streams.stepwise import STEPWISE

SELECTORS = ("min", "max", "first", "last", "percentile", "top", "bottom")  # each gives points' own values
MAX_COLUMNS = 2_000

Values = list[Any]


@dataclass(frozen=True, slots=True)
class Term:
    """A tag or field, or a call on a field or a formula; perhaps inside transforms."""

    field: Name
    function: str = ""
    argument: float | None = None
    formula: Formula | None = None
    keys: tuple[str, ...] = ()  # as in top(v, host, 3)
    transforms: tuple[tuple[str, int], ...] = ()  # from the inside out, each with its unit or count

    @property
    def source(self) -> str:
        """The name of its values in a frame."""
        return f"={self.formula.text}" if self.formula else self.field.name

    @property
    def inputs(self) -> list[str]:
        return list(self.formula.inputs) if self.formula else [self.field.name]

    @property
    def takes_numbers(self) -> bool:
        return self.function not in ("", "count_distinct", *ANY_TYPE, *STEPWISE)

    @property
    def needs_numbers(self) -> bool:
        """In its field: for its call, or for the transform that gets the field's own values."""
        passes_on = self.function in ("", "first", "last", "mode", "distinct")
        return self.takes_numbers or (passes_on and any(name != "elapsed" for name, _ in self.transforms[:1]))

    @property
    def windows_before(self) -> int:
        return sum(TRANSFORMS[name].looks_back for name, _ in self.transforms)


@dataclass(frozen=True)
class Plan:
    columns: list[str]  # the first is the time
    terms: list[Term]
    # From the terms' values to those of the columns after the time.
    columns_of: Callable[[list[Values]], list[Values]]
    keys: list[str]

    @cached_property
    def calls(self) -> list[Term]:
        return [term for term in self.terms if term.function or term.transforms]

    @property
    def most_windows_before(self) -> int:
        """InfluxDB reads one however deeply transforms nest, unless a moving average allows it more."""
        return max(
            [1, *(n for term in self.terms for name, n in term.transforms if name == "moving_average")]
        )

    @property
    def selects_points(self) -> bool:
        """A lone selector gives its point's time, and other fields of that point may stand beside it."""
        return len(self.calls) == 1 and self.calls[0].function in SELECTORS and not self.calls[0].transforms


def plan_of(select: Select, schemas: Sequence[Schema]) -> Plan:
    keys = sorted({name for key in select.keys for name in _key_names(key, schemas)})
    times = [
        column
        for column in select.columns
        if isinstance(column.expression, Name) and column.expression.is_time
    ]
    if len(times) == len(select.columns):
        raise times[0].at.error("at least 1 non-time field must be queried")
    interval = select.interval.length if select.interval else 0
    columns: list[Column] = []
    for column in select.columns:
        columns += [] if column in times else _expanded(column, schemas, keys, interval)
        if len(columns) > MAX_COLUMNS:
            raise column.at.error(f"found more than {MAX_COLUMNS} columns")
    places: dict[Term, int] = {}

    def label(part: Expression) -> str:
        return str(places.setdefault(_term(part, interval), len(places)))

    formulas = [_compiled(column.expression, label) for column in columns]
    if len(places) > MAX_COLUMNS:
        raise select.at.error(f"found more than {MAX_COLUMNS} fields and calls")
    names = [times[0].alias or "time" if times else "time", *_column_names(columns)]
    plan = Plan(names, list(places), lambda values: [formula(values) for formula in formulas], keys)
    _check_calls(select, plan)
    return plan


def _check_calls(select: Select, plan: Plan) -> None:
    bare = [term for term in plan.terms if not term.function and not term.transforms]
    for term in plan.calls:
        if term.function in ("top", "bottom") and (len(plan.calls) > 1 or term.transforms):
            raise term.field.at.error(
                f"selector function {term.function}() cannot be combined with other functions"
            )
        if term.function == "distinct" and len(plan.terms) > 1:
            raise term.field.at.error(
                "aggregate function distinct() cannot be combined with other functions or fields"
            )
    if bare and plan.calls and not plan.selects_points:
        advice = "Put it in a call such as last(), or in GROUP BY."
        raise bare[0].field.at.error("mixing aggregate and non-aggregate queries is not supported", advice)
    if bare and not plan.calls and select.interval:
        raise select.interval.at.error("GROUP BY requires at least one aggregate function")
    if bare and not plan.calls and select.fill and select.fill.value != "null":
        raise select.fill.at.error("fill() must be used with a function")


def _key_names(key: Name | Wildcard | Regex, schemas: Sequence[Schema]) -> list[str]:
    if isinstance(key, Name):
        return [key.name]
    return _matched(key, {name for schema in schemas for name in schema.tag_keys})


def _matched(pattern: Wildcard | Regex, names: set[str]) -> list[str]:
    return sorted(filter(matcher(pattern.pattern), names) if isinstance(pattern, Regex) else names)


def _expanded(column: Column, schemas: Sequence[Schema], keys: list[str], interval: int) -> Iterator[Column]:
    """One column for each tag or field that `*` or a pattern stands for."""
    match column.expression:
        case Wildcard() | Regex() as pattern:
            kind = pattern.kind if isinstance(pattern, Wildcard) else None
            tags = {name for schema in schemas for name in schema.tag_keys if kind != "field"} - set(keys)
            fields = {name for schema in schemas for name in schema.field_types if kind != "tag"}
            for name in _matched(pattern, tags | fields):
                yield Column(Name(name, "field" if name in fields else "tag", at=pattern.at))
        case expression if named := _ranked_by(expression):
            yield from (column, *map(Column, named))
        case Call(function) as call if pattern_inside := _pattern_in(call):
            term = _term(_on_field(call, ""), interval)  # a bad call is an error even with no fields
            needs_numbers = term.needs_numbers or term.function in STEPWISE
            fields = set().union(
                *(each.number_fields if needs_numbers else each.field_types for each in schemas)
            )
            for name in _matched(pattern_inside, fields):
                yield Column(_on_field(call, name), f"{column.alias or function}_{name}")
        case expression if not any(isinstance(part, Name | Call) for part in walk(expression)):
            raise expression.at.error("field must contain at least one variable")
        case _:
            yield column


def _ranked_by(expression: Expression) -> list[Expression]:
    """The tags in `top(v, host, 3)`, which are shown beside it."""
    calls = (part for part in walk(expression) if isinstance(part, Call))
    return [key for call in calls if call.function in ("top", "bottom") for key in call.arguments[1:-1]]


def _pattern_in(part: Expression) -> Wildcard | Regex | None:
    """As in `mean(*)` and `derivative(mean(/bytes/))`."""
    if isinstance(part, Call) and part.arguments and not is_function(part):
        return _pattern_in(part.arguments[0])
    return part if isinstance(part, Wildcard | Regex) else None


def _on_field(part: Expression, name: str) -> Expression:
    if isinstance(part, Call):
        return replace(part, arguments=(_on_field(part.arguments[0], name), *part.arguments[1:]))
    return Name(name, "field", at=part.at)


def _is_computed(expression: Expression) -> bool:
    return isinstance(expression, Arithmetic | Comparison | Logic) or is_function(expression)


def _compiled(expression: Expression, label: Callable[[Expression], str]) -> Callable[[list[Values]], Values]:
    """Plain arithmetic is InfluxDB's, in which a division by zero gives 0. All else is as in a stream.

    `label` gives a term's place among the values.
    """
    if not _is_computed(expression):
        place = int(label(expression))
        return lambda values: values[place]
    if _needs_formula(expression):
        formula = formula_of(expression, label)
        return lambda values: list(
            map(storable, evaluate(formula, [values[int(at)] for at in formula.inputs])[0])
        )
    over_terms = _over_terms(expression, label)
    compute, labels = (
        compile_value(over_terms),
        [part.name for part in walk(over_terms) if isinstance(part, Name)],
    )
    return lambda values: [
        storable(compute(dict(zip(labels, row, strict=True))))
        for row in zip(*(values[int(at)] for at in labels), strict=True)
    ]


def _needs_formula(expression: Expression) -> bool:
    if isinstance(expression, Arithmetic):
        return any(map(_needs_formula, children(expression)))
    return _is_computed(expression)


def _over_terms(expression: Expression, label: Callable[[Expression], str]) -> Expression:
    match expression:
        case Arithmetic(_, left, right):
            return replace(expression, left=_over_terms(left, label), right=_over_terms(right, label))
        case Constant():
            return expression
    return Name(label(expression))


def _term(part: Expression, interval: int) -> Term:
    if isinstance(part, Name) and not part.is_time:
        return Term(part)
    if not isinstance(part, Call):
        raise part.at.error(f"found {spell(part)[:60]}, expected a field, a call or a number")
    check_known(part, in_query=True)
    if part.function in TRANSFORMS:
        return _transform(part, interval)
    match part.function, part.arguments:
        case "count", (Call("distinct", (_,)) as distinct,):
            return replace(_on_values(distinct), function="count_distinct")
        case "percentile", (_, Constant(int() | float() as rank)) if 0 <= rank <= 100:
            return replace(_on_values(part), argument=rank)
        case "percentile", _:
            raise part.at.error("percentile() takes a field and a number from 0 to 100")
        case "top" | "bottom", (_, *keys, Constant(int() as count)) if 0 < count < 2**31:
            names = tuple(_term(key, interval).field.name for key in keys)
            return replace(_on_values(part), argument=count, keys=names)
        case "top" | "bottom", _:
            raise part.at.error(f"{part.function}() takes a field, any tags, and a whole number above 0")
        case "integral", _:
            return replace(_on_values(part), argument=_unit(part, SECOND))
        case _, (_,):
            return _on_values(part)
    raise part.at.error(f"expected one field argument in {part.function}()")


def _on_values(call: Call) -> Term:
    match call.arguments:
        case (Name() as field, *_) if not field.is_time:
            return Term(field, call.function)
        case (expression, *_) if _is_computed(expression):
            return Term(
                Name(spell(expression), at=expression.at), call.function, formula=argument_formula(call)
            )
    raise call.at.error(f"expected one field argument in {call.function}()")


def _transform(call: Call, interval: int) -> Term:
    name = call.function
    match TRANSFORMS[name].takes, call.arguments:
        case "unit", (inner, *_):
            argument = _unit(call, 1 if name == "elapsed" else interval or SECOND)
        case "count", (inner, Constant(int() as argument)) if 1 < argument < 2**31:
            pass
        case "count", _:
            raise call.at.error(f"{name}() takes a field or a call, and a whole number above 1")
        case "", (inner,):
            argument = 0
        case _:
            raise call.at.error(f"expected one field argument in {name}()")
    if isinstance(inner, Call) and not is_function(inner):
        if not interval:
            raise call.at.error(f"{name} aggregate requires a GROUP BY interval", "Add GROUP BY time(1m).")
        term = _term(inner, interval)
    elif interval:
        advice = f"Write it as {name}(mean(v)), with any arithmetic outside, or leave out GROUP BY time()."
        raise call.at.error(f"aggregate function required inside the call to {name}", advice)
    else:
        term = replace(_on_values(call), function="")
    return replace(term, transforms=(*term.transforms, (name, argument)))


def _unit(call: Call, default: int) -> int:
    match call.arguments[1:]:
        case ():
            return default
        case (Duration(length),) if length > 0:
            return length
    raise call.at.error(f"the second argument of {call.function}() is a duration above zero, such as 1s")


def _column_names(columns: list[Column]) -> list[str]:
    """As in InfluxDB: aliases stand, and other names that are taken get `_1`, `_2` and so on."""
    taken = {column.alias for column in columns}
    names = []
    for column in columns:
        name = base = column.alias or _default_name(column.expression)
        repeats = 0
        while name in taken and not column.alias:
            name = f"{base}_{(repeats := repeats + 1)}"
        taken.add(name)
        names.append(name)
    return names


def _default_name(expression: Expression) -> str:
    if isinstance(expression, Name | Call):
        return expression.name if isinstance(expression, Name) else expression.function
    return "_".join(filter(None, map(_default_name, children(expression))))
