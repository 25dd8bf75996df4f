"""A stream as the engine runs it. All that a statement may and may not say is decided here."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache

from infrastructure.errors import InputError
from infrastructure.times import EARLIEST, MAX_DURATION, MILLISECOND
from streams.grid import Grid, grid_of
from streams.language import syntax
from streams.language.conditions import compile_condition
from streams.language.formulas import Formula, argument_formula, check_known, formula_of, is_function
from streams.language.spelling import quote, spell
from streams.language.syntax import Call, Constant, CreateStream, Expression, Name, Select, Wildcard, walk
from streams.stepwise import STEPWISE
from telemetry.fields import MAX_FIELD_LENGTH
from telemetry.topic_names import is_reserved

MAX_NAME_LENGTH = 100
MAX_COLUMNS = 200
MAX_KEYS = 32
MIN_INTERVAL = MILLISECOND


@dataclass(frozen=True, slots=True)
class Column:
    """A filter's field, a call, or a formula around calls."""

    name: str
    field: str  # with a formula, that as it is spelled
    function: str = ""  # of a call
    argument: float | None = None
    formula: Formula | None = None  # in a call it reads fields, and around calls the names of `parts`
    parts: tuple["Column", ...] = ()

    @property
    def fields(self) -> list[str]:
        """Those of the source that it reads."""
        if self.parts:
            return [name for part in self.parts for name in part.fields]
        return list(self.formula.inputs) if self.formula else [self.field]


@dataclass(frozen=True, slots=True)
class StreamRule:
    name: str
    source: str
    target: str
    columns: tuple[Column, ...]
    all_fields: bool = False  # a filter's `SELECT *`
    condition: Expression | None = None
    interval: int = 0  # 0 makes it a filter
    offset: int = 0
    keys: tuple[str, ...] = ()
    all_tags: bool = False  # `GROUP BY *`
    delay: int | None = None
    serial: int = 0  # tells a stream from a dropped one of the same name
    # Windows that began before this may lack points, and are checked against history.
    changed_at: int = EARLIEST
    # By device, the time of its last row from before that. Windows up to there have closed once already.
    earlier_rows: Mapping[str, int] = field(default_factory=dict, compare=False)
    timezone: str | None = None
    statement: str = field(default="", compare=False, repr=False)  # if it was parsed by itself
    grid: Grid = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "grid", grid_of(self.interval or 1, self.offset, self.timezone))

    @property
    def calls(self) -> list[Column]:
        return [call for column in self.columns for call in column.parts or [column]]

    @property
    def carries(self) -> bool:
        """Whether a row depends on values from before its window."""
        return any(call.function in STEPWISE for call in self.calls)

    def window_start(self, time: int) -> int:
        return self.grid.start(self.grid.number(time))

    def window_end(self, start: int) -> int:
        return self.grid.bounds(start)[1]


@lru_cache(maxsize=1024)  # the cacher loads every stream again whenever any rule changes
def parse_stream(text: str) -> StreamRule:
    return replace(stream_rule(_create_stream(text)), statement=text)


def _create_stream(text: str) -> CreateStream:
    from streams.language.parser import parse_statements  # slow to import, and many rules have no streams

    statements = parse_statements(text)
    if not statements or not isinstance(statements[0], CreateStream):
        example = 'CREATE STREAM name INTO "/target" ON SELECT mean(v) FROM "/source" GROUP BY time(1m)'
        raise InputError(f"A stream is a statement such as: {example}")
    if len(statements) > 1:
        raise statements[1].at.error("found a second statement", "Give each stream by itself.")
    return statements[0]


def stream_rule(statement: CreateStream, database: str = "", retention: str = "") -> StreamRule:
    select, name = statement.select, statement.name
    if len(name) > MAX_NAME_LENGTH or not name.isprintable() or name != name.strip():
        raise InputError(
            f"A stream's name is up to {MAX_NAME_LENGTH} characters, with no space at either end."
        )
    _check_clauses(statement)
    source, target = (end.topic(database, retention) for end in (select.sources[0], statement.target))
    if is_reserved(target):
        raise statement.target.at.error("found a target under /tidegate/", "Only Tidegate publishes there.")
    if source == target:
        raise statement.target.at.error(f"the stream would read its own rows from {source}")
    if select.condition:
        compile_condition(select.condition)
    keys = _keys(select)
    return StreamRule(
        name,
        source,
        target,
        _columns(select, keys),
        all_fields=any(isinstance(column.expression, Wildcard) for column in select.columns),
        condition=select.condition,
        interval=select.interval.length if select.interval else 0,
        offset=select.interval.offset if select.interval else 0,
        keys=keys,
        all_tags=any(isinstance(key, Wildcard) for key in select.keys),
        delay=statement.delay.length if statement.delay else None,
        timezone=select.timezone,
    )


def _check_clauses(statement: CreateStream) -> None:
    select, delay = statement.select, statement.delay
    for keyword, place in select.clauses.items():
        if keyword == "fill":
            if select.fill and select.fill.value != "none":
                raise place.error("a stream takes only fill(none)", "A window with no value gives no row.")
        elif keyword == "tz":
            if not select.interval:
                raise place.error("tz() needs GROUP BY time()", "A filter has no days to start.")
        elif keyword not in ("SELECT", "FROM", "WHERE", "GROUP BY"):
            raise place.error(f"a stream takes no {keyword}")
    if len(select.sources) > 1:
        raise select.sources[1].at.error("a stream reads one source", "Several streams may share a target.")
    if select.interval and not MIN_INTERVAL <= select.interval.length <= MAX_DURATION:
        raise select.interval.at.error("a stream's interval is between 1ms and 100 years")
    if select.keys and not select.interval:
        raise select.clauses["GROUP BY"].error("GROUP BY needs time()", "Write it as time(1m), host.")
    if delay and not select.interval:
        raise delay.at.error("DELAY needs GROUP BY time()", "A filter has no windows to wait for.")
    if delay and delay.length > MAX_DURATION:
        raise delay.at.error("DELAY is at most 100 years")


def _keys(select: Select) -> tuple[str, ...]:
    names = []
    for key in select.keys:
        if isinstance(key, Name):
            names.append(_field(key))
        elif key not in (Wildcard(), Wildcard("tag")):
            raise key.at.error(f"found {spell(key)[:60]}, expected a key or *")
        if len(names) > MAX_KEYS:
            raise key.at.error(f"a stream has at most {MAX_KEYS} keys")
    return tuple(sorted(set(names)))


def _columns(select: Select, keys: tuple[str, ...]) -> tuple[Column, ...]:
    columns: dict[str, Column] = {}
    for written in select.columns:
        if not select.interval and written in (syntax.Column(Wildcard()), syntax.Column(Wildcard("field"))):
            continue
        column = _window_column(written) if select.interval else _plain_column(written)
        if column.name in (*columns, *keys, "time"):
            raise written.at.error(f"the name {quote(column.name)} is taken", "Give it another with AS.")
        if len(columns) == MAX_COLUMNS:
            raise written.at.error(f"a stream has at most {MAX_COLUMNS} columns")
        columns[column.name] = column
        if sum(len(each.parts) or 1 for each in columns.values()) > MAX_COLUMNS:
            raise written.at.error(f"a stream has at most {MAX_COLUMNS} calls")
    return tuple(columns.values())


def _plain_column(written: syntax.Column) -> Column:
    if any(isinstance(part, Call) and not is_function(part) for part in walk(written.expression)):
        raise written.at.error("a call needs windows", "Add GROUP BY time(1m), or another interval.")
    field = _field(written.expression)
    return Column(written.alias or field, field)


def _window_column(written: syntax.Column) -> Column:
    expression = written.expression
    name = written.alias or "_".join(
        part.name if isinstance(part, Name) else part.function
        for part in walk(expression)
        if isinstance(part, Name | Call)
    )
    if isinstance(expression, Call) and not is_function(expression):
        return _call(name, expression)
    parts: dict[Expression, Column] = {}

    def name_of(part: Expression) -> str:
        if not isinstance(part, Call):
            raise part.at.error(f"found {spell(part)[:60]}, expected a call such as mean(v)")
        return parts.setdefault(part, _call(str(len(parts)), part)).name

    formula = formula_of(expression, name_of)
    return Column(name, spell(expression), formula=formula, parts=tuple(parts.values()))


def _call(name: str, call: Call) -> Column:
    check_known(call)
    percent = _percent(call) if call.function == "percentile" else None
    if percent is None and len(call.arguments) != 1:
        raise call.at.error(f"{call.function}() takes one field")
    if isinstance(argument := call.arguments[0], Name):
        return Column(name, _field(argument), call.function, percent)
    return Column(name, spell(argument), call.function, percent, argument_formula(call))


def _percent(call: Call) -> float:
    match call.arguments:
        case (_, Constant(int() | float() as percent)) if type(percent) is not bool and 0 < percent <= 100:
            return percent
    raise call.at.error("percentile() takes a field and a number above 0, up to 100")


def _field(expression: Expression) -> str:
    if not isinstance(expression, Name) or expression.is_time:
        is_text = isinstance(expression, Constant) and isinstance(expression.value, str)
        advice = "A name goes in double quotes." if is_text else ""
        raise expression.at.error(f"found {spell(expression)[:60]}, expected a field's name", advice)
    if len(expression.name) > MAX_FIELD_LENGTH:
        raise expression.at.error(f"a field's name has at most {MAX_FIELD_LENGTH} characters")
    return expression.name
