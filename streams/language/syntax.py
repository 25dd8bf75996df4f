"""Statements and their parts, as the parser returns them. Each part knows where it stood, for errors."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from infrastructure.errors import InputError
from telemetry.topic_names import topic_name

DEFAULT_RETENTION = "autogen"


@dataclass(frozen=True, slots=True)
class Place:
    line: int = 1
    char: int = 1
    start: int = 0  # offsets into the text that was parsed
    end: int = 0

    def error(self, cause: str, advice: str = "") -> InputError:
        """In InfluxDB's wording: `found x, expected FROM at line 1, char 10`. `advice` is whole sentences."""
        where = f"{cause} at line {self.line}, char {self.char}"
        return InputError(f"{where}. {advice.strip()}" if advice else where)


@dataclass(frozen=True, slots=True)
class Node:
    at: Place = field(default=Place(), compare=False, repr=False, kw_only=True)


@dataclass(frozen=True, slots=True)
class Name(Node):
    """A tag, a field or `time`. An unquoted `pose.x` is one name."""

    name: str
    kind: Literal["tag", "field"] | None = None  # as in `"host"::tag`

    @property
    def is_time(self) -> bool:
        return self.kind is None and self.name.lower() == "time"


@dataclass(frozen=True, slots=True)
class Wildcard(Node):
    kind: Literal["tag", "field"] | None = None


@dataclass(frozen=True, slots=True)
class Regex(Node):
    """In RE2's syntax, which the parser has checked. It matches anywhere in the text."""

    pattern: str


@dataclass(frozen=True, slots=True)
class Constant(Node):
    value: str | int | float | bool


@dataclass(frozen=True, slots=True)
class Duration(Node):
    length: int


@dataclass(frozen=True, slots=True)
class Call(Node):
    """Any function, `now()` included. Whoever runs the statement refuses those that it does not know."""

    function: str  # in lower case
    arguments: tuple["Expression", ...] = ()


@dataclass(frozen=True, slots=True)
class Arithmetic(Node):
    operator: str  # + - * / %
    left: "Expression"
    right: "Expression"


@dataclass(frozen=True, slots=True)
class Comparison(Node):
    operator: str  # = != < <= > >=, or =~ and !~ with a Regex on the right
    left: "Expression"
    right: "Expression"


@dataclass(frozen=True, slots=True)
class Logic(Node):
    operator: Literal["AND", "OR"]
    parts: tuple["Expression", ...]


Expression = Name | Wildcard | Regex | Constant | Duration | Call | Arithmetic | Comparison | Logic


def children(expression: Expression) -> tuple[Expression, ...]:
    match expression:
        case Call():
            return expression.arguments
        case Arithmetic() | Comparison():
            return (expression.left, expression.right)
        case Logic():
            return expression.parts
    return ()


def walk(expression: Expression) -> Iterator[Expression]:
    yield expression
    for child in children(expression):
        yield from walk(child)


@dataclass(frozen=True, slots=True)
class Measurement(Node):
    """`cpu`, `rp.cpu`, `db..cpu`, `db.rp.cpu`, `"/any/topic"`, or a pattern in place of `cpu`."""

    name: str | Regex
    database: str = ""
    retention: str = ""

    @property
    def is_topic(self) -> bool:
        return isinstance(self.name, str) and self.name.startswith("/")

    def topic(self, database: str = "", retention: str = "") -> str:
        """The topic meant, given the request's `db=` and `rp=`."""
        if isinstance(self.name, Regex):
            raise self.at.error("found a regular expression, expected one measurement")
        database, retention = self.database or database, self.retention or retention
        if self.is_topic:
            path = self.name
        elif not database:
            advice = f'Write it as mydb..{self.name}, or as a topic in quotes: "/{self.name}".'
            raise self.at.error(f'database name required for "{self.name}"', advice)
        elif retention in ("", DEFAULT_RETENTION):
            path = f"/{database}/{self.name}"
        else:
            path = f"/{database}/{retention}/{self.name}"
        try:
            return topic_name(path)
        except InputError as mistake:
            raise self.at.error("bad topic name", mistake.message) from None


@dataclass(frozen=True, slots=True)
class Column(Node):
    expression: Expression
    alias: str | None = None


@dataclass(frozen=True, slots=True)
class Interval(Node):
    """`GROUP BY time(length, offset)`."""

    length: int
    offset: int = 0  # at least 0 and below `length`


@dataclass(frozen=True, slots=True)
class Fill(Node):
    value: Literal["null", "none", "previous", "linear"] | int | float


@dataclass(frozen=True, slots=True)
class Select(Node):
    columns: tuple[Column, ...]
    sources: tuple[Measurement, ...]
    condition: Expression | None = None
    interval: Interval | None = None
    keys: tuple[Name | Wildcard | Regex, ...] = ()
    fill: Fill | None = None
    descending: bool = False
    limit: int = 0  # 0 is no limit
    offset: int = 0
    series_limit: int = 0
    series_offset: int = 0
    timezone: str | None = None  # a known zone's name
    # Where each clause that was written stands, by keyword: WHERE, GROUP BY, fill, ORDER BY, LIMIT, tz...
    clauses: dict[str, Place] = field(default_factory=dict, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class CreateStream(Node):
    name: str
    target: Measurement
    select: Select
    delay: Duration | None = None
    text: str = field(default="", compare=False, repr=False)  # all that was parsed, which `at` points into


@dataclass(frozen=True, slots=True)
class ShowStreams(Node):
    database: str = ""


@dataclass(frozen=True, slots=True)
class DropStream(Node):
    name: str


@dataclass(frozen=True, slots=True)
class CreateDatabase(Node):
    name: str


@dataclass(frozen=True, slots=True)
class ShowDatabases(Node):
    pass


@dataclass(frozen=True, slots=True)
class ShowRetentionPolicies(Node):
    database: str = ""


@dataclass(frozen=True, slots=True)
class ShowSchema(Node):
    """What the SHOW statements about measurements share."""

    database: str = ""
    sources: tuple[Measurement, ...] = ()  # none means all
    condition: Expression | None = None
    limit: int = 0
    offset: int = 0


@dataclass(frozen=True, slots=True)
class ShowMeasurements(ShowSchema):
    """`WITH MEASUREMENT` is its one source."""


@dataclass(frozen=True, slots=True)
class ShowTagKeys(ShowSchema):
    pass


@dataclass(frozen=True, slots=True)
class ShowTagValues(ShowSchema):
    keys: tuple[str, ...] | Regex = ()
    keys_excluded: bool = False  # `WITH KEY !=` and `!~`


@dataclass(frozen=True, slots=True)
class ShowFieldKeys(ShowSchema):
    """Never has a condition."""


@dataclass(frozen=True, slots=True)
class ShowSeries(ShowSchema):
    pass


Statement = (
    Select
    | CreateStream
    | ShowStreams
    | DropStream
    | CreateDatabase
    | ShowDatabases
    | ShowRetentionPolicies
    | ShowMeasurements
    | ShowTagKeys
    | ShowTagValues
    | ShowFieldKeys
    | ShowSeries
)
