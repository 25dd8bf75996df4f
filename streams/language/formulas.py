"""Expressions inside and around calls, as formulas of `telemetry.expressions`, which evaluates them."""

from collections.abc import Callable, Sequence
from typing import Any

from infrastructure.errors import InputError, suggestion
from streams.aggregates import AGGREGATES, storable
from streams.language.spelling import spell
from streams.language.syntax import Arithmetic, Call, Comparison, Constant, Expression, Logic, Name
from streams.stepwise import STEPWISE
from telemetry import expressions
from telemetry.expressions.functions import FUNCTIONS, Kind
from telemetry.fields import ABSENT

Formula = expressions.Expression
CALLS = (*AGGREGATES, *STEPWISE)
ONLY_IN_QUERIES = (
    *("integral", "distinct", "mode", "top", "bottom", "derivative", "non_negative_derivative"),
    *("difference", "non_negative_difference", "elapsed", "moving_average", "cumulative_sum"),
)
ANY_TYPE = (
    *(name for name, call in AGGREGATES.items() if call.summary.takes == "anything"),
    *("distinct", "mode", "elapsed"),
)
_FUNCTIONS = [
    name
    for name, function in FUNCTIONS.items()
    if function.kind is Kind.PLAIN and name not in ("sum", "any", "all", "str", "inside")
]


def is_function(expression: Expression) -> bool:
    """Of values, as `abs(x)` and `max(x, 0)` are, and not over a window, as `max(x)` is."""
    if not isinstance(expression, Call) or expression.function not in _FUNCTIONS:
        return False
    return expression.function not in CALLS or len(expression.arguments) > 1


def check_known(call: Call, in_query: bool = False) -> None:
    known = (*CALLS, *ONLY_IN_QUERIES) if in_query else CALLS
    if call.function not in known:
        name, advice = call.function[:60], f"The calls are {', '.join(known)}."
        if name in ONLY_IN_QUERIES:
            raise call.at.error(f"found {name}(), which only a query can use,", advice)
        raise call.at.error(f"undefined function {name}()", advice + suggestion(name, [*known, *_FUNCTIONS]))


def argument_formula(call: Call) -> Formula:
    """For a call whose first argument is more than a field. Where numbers are wanted, a test gives 0 or 1."""
    argument = call.arguments[0]
    if isinstance(argument, Comparison | Logic) and call.function not in ANY_TYPE:
        argument = Call("int", (argument,), at=argument.at)
    return formula_of(argument, _field_name)


def formula_of(expression: Expression, input_name: Callable[[Expression], str]) -> Formula:
    """`input_name` names each part that is no operator, function or constant, or else refuses it."""

    def written(part: Expression, is_compared: bool = False) -> str:
        match part:
            case Constant(str()) if not is_compared:
                raise part.at.error(
                    f"found {spell(part)[:60]}, expected a field's name", "A name goes in double quotes."
                )
            case Constant(value):
                return repr(value)
            case Arithmetic(operator, left, right):
                return f"({written(left)} {operator} {written(right)})"
            case Comparison(operator, left, right) if operator not in ("=~", "!~"):
                return (
                    f"({written(left, True)} {'==' if operator == '=' else operator} {written(right, True)})"
                )
            case Logic(operator, parts):
                return f"({f' {operator.lower()} '.join(map(written, parts))})"
            case Call(function, arguments) if is_function(part):
                return f"{function}({', '.join(map(written, arguments))})"
        return f"field({input_name(part)!r})"

    text = written(expression)
    try:
        formula = expressions.parse_formula(text)
    except InputError as mistake:
        problem = mistake.message.partition(" See column")[0].rstrip(".")
        raise expression.at.error(f"{spell(expression)[:60]} {problem},") from None
    if not formula.inputs:
        raise expression.at.error(f"found {spell(expression)[:60]}, which reads no field,")
    return formula


def evaluate(formula: Formula, columns: Sequence[Any]) -> tuple[list[Any], int]:
    """Its results, with None for the unknown ones, and how many of those failed. A column for each input."""
    results = formula.evaluate_columns(list(columns), ABSENT)
    if set(map(type, results)) == {float}:
        return results, 0
    unknown = expressions.Unknown
    failed = sum(result.is_error for result in results if type(result) is unknown)
    return [None if type(result) is unknown else storable(result) for result in results], failed


def _field_name(part: Expression) -> str:
    if isinstance(part, Call):
        check_known(part, in_query=True)
        raise part.at.error(
            f"found {part.function}() inside a call", "Let a second stream read this one's rows."
        )
    if not isinstance(part, Name) or part.is_time:
        raise part.at.error(f"found {spell(part)[:60]}, expected a field's name")
    return part.name
