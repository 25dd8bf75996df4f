"""What a SELECT asks for: the values to read or compute, and the columns that are made of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from streams.aggregates import storable
from streams.influx.schema import Schema
from streams.language.conditions import compile_value
from streams.language.formulas import (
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
    Expression,
    Logic,
    Name,
    Regex,
    Select,
    Wildcard,
    children,
    walk,
)

SELECTORS = ("min", "max", "first", "last", "percentile")  # each gives one point's value
ANY_TYPE = ("count", "first", "last")
MAX_COLUMNS = 2_000


@dataclass(frozen=True, slots=True)
class Term:
    """A tag or field, or a call on a field or a formula."""

    field: Name
    function: str = ""
    argument: float | None = None
    formula: Formula | None = None


@dataclass(frozen=True, slots=True)
class Plan:
    columns: list[str]  # the first is the time
    terms: list[Term]
    # From the terms' values to those of the columns after the time.
    row_of: Callable[[Sequence[Any]], list[Any]]
    keys: list[str]

    @property
    def calls(self) -> list[Term]:
        return [term for term in self.terms if term.function]

    @property
    def selects_points(self) -> bool:
        """A lone selector gives its point's time, and other fields of that point may stand beside it."""
        return len(self.calls) == 1 and self.calls[0].function in SELECTORS


def plan_of(select: Select, schemas: Sequence[Schema]) -> Plan:
    keys = sorted({name for key in select.keys for name in _key_names(key, schemas)})
    times = [
        column
        for column in select.columns
        if isinstance(column.expression, Name) and column.expression.is_time
    ]
    if len(times) == len(select.columns):
        raise times[0].at.error("at least 1 non-time field must be queried")
    columns: list[Column] = []
    for column in select.columns:
        columns += [] if column in times else _expanded(column, schemas, keys)
        if len(columns) > MAX_COLUMNS:
            raise column.at.error(f"found more than {MAX_COLUMNS} columns")
    places: dict[Term, int] = {}
    formulas = [_compiled(column.expression, places) for column in columns]
    if len(places) > MAX_COLUMNS:
        raise select.at.error(f"found more than {MAX_COLUMNS} fields and calls")
    labels = [str(place) for place in places.values()]

    def computed(values: Sequence[Any]) -> list[Any]:
        by_label = dict(zip(labels, values, strict=True))
        return [storable(formula(by_label)) for formula in formulas]

    is_direct = len(places) == len(columns) and not any(_is_computed(c.expression) for c in columns)
    names = [times[0].alias or "time" if times else "time", *_column_names(columns)]
    plan = Plan(names, list(places), list if is_direct else computed, keys)
    _check_calls(select, plan)
    return plan


def _check_calls(select: Select, plan: Plan) -> None:
    bare = [term for term in plan.terms if not term.function]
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


def _expanded(column: Column, schemas: Sequence[Schema], keys: list[str]) -> Iterator[Column]:
    """One column for each tag or field that `*` or a pattern stands for."""
    match column.expression:
        case Wildcard() | Regex() as pattern:
            kind = pattern.kind if isinstance(pattern, Wildcard) else None
            tags = {name for schema in schemas for name in schema.tag_keys if kind != "field"} - set(keys)
            fields = {name for schema in schemas for name in schema.field_types if kind != "tag"}
            for name in _matched(pattern, tags | fields):
                yield Column(Name(name, "field" if name in fields else "tag", at=pattern.at))
        case Call(function, (Wildcard() | Regex() as pattern, *rest)) as call if not is_function(call):
            _term(replace(call, arguments=(Name(""), *rest)))  # a bad call is an error even with no fields
            fields = set().union(
                *(schema.field_types if function in ANY_TYPE else schema.number_fields for schema in schemas)
            )
            for name in _matched(pattern, fields):
                arguments = (Name(name, "field"), *rest)
                yield Column(replace(call, arguments=arguments), f"{column.alias or function}_{name}")
        case expression if not any(isinstance(part, Name | Call) for part in walk(expression)):
            raise expression.at.error("field must contain at least one variable")
        case _:
            yield column


def _is_computed(expression: Expression) -> bool:
    return isinstance(expression, Arithmetic | Comparison | Logic) or is_function(expression)


def _compiled(expression: Expression, places: dict[Term, int]) -> Callable[[dict[str, Any]], Any]:
    """Plain arithmetic is InfluxDB's, in which a division by zero gives 0. All else is as in a stream."""
    if not _needs_formula(expression):
        return compile_value(_over_terms(expression, places))
    formula = formula_of(expression, lambda part: _label(part, places))
    return lambda values: evaluate(formula, [[values[label]] for label in formula.inputs])[0][0]


def _needs_formula(expression: Expression) -> bool:
    if isinstance(expression, Arithmetic):
        return any(map(_needs_formula, children(expression)))
    return _is_computed(expression)


def _over_terms(expression: Expression, places: dict[Term, int]) -> Expression:
    """The expression with each term replaced by its place in `places`, to which new ones are added."""
    match expression:
        case Arithmetic(_, left, right):
            return replace(expression, left=_over_terms(left, places), right=_over_terms(right, places))
        case Constant():
            return expression
    return Name(_label(expression, places))


def _label(expression: Expression, places: dict[Term, int]) -> str:
    match expression:
        case Call():
            term = _term(expression)
        case Name() if not expression.is_time:
            term = Term(expression)
        case _:
            raise expression.at.error(f"found {spell(expression)[:60]}, expected a field, a call or a number")
    return str(places.setdefault(term, len(places)))


def _term(call: Call) -> Term:
    check_known(call)
    rank = None
    match call.function, call.arguments:
        case "percentile", (field, Constant(int() | float() as number)) if 0 <= number <= 100:
            rank = number
        case "percentile", _:
            raise call.at.error("percentile() takes a field and a number from 0 to 100")
        case _, (field,):
            pass
        case _:
            raise call.at.error(f"expected one field argument in {call.function}()")
    if isinstance(field, Name) and not field.is_time:
        return Term(field, call.function, rank)
    if not _is_computed(field):
        raise call.at.error(f"expected one field argument in {call.function}()")
    return Term(Name(spell(field)), call.function, rank, argument_formula(call))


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
