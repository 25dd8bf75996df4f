"""A body of line protocol as points by topic, with its bad lines named."""

from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter, itemgetter

import orjson

from infrastructure.errors import InputError
from infrastructure.times import HOUR, MICROSECOND, MILLISECOND, MINUTE, SECOND
from telemetry.line_protocol.grammar import BadPointError, Key, line_end, read_point
from telemetry.line_protocol.plain_lines import is_bare, is_plain, read_plain_lines
from telemetry.line_protocol.series import read_series
from telemetry.messages import Batch
from telemetry.topic_names import is_reserved, topic_name

PRECISIONS = {
    **dict.fromkeys(("ns", "n"), 1),
    **dict.fromkeys(("us", "u", "µ", "µs"), MICROSECOND),
    "ms": MILLISECOND,
    "s": SECOND,
    "m": MINUTE,
    "h": HOUR,
}
MAX_POINT_LENGTH = 1024 * 1024  # bytes
MAX_NAMED = 100  # bad lines; the rest are counted
_MAX_QUOTE_LENGTH = 200
_BLOCK = 500  # lines; small enough to stay in the processor's cache
_FEW = 8


@dataclass(frozen=True, slots=True)
class BadLine:
    number: int  # from 1
    text: str  # its beginning
    reason: str


@dataclass(slots=True)
class Points:
    """By column, in the order of their lines."""

    numbers: list[int] = field(default_factory=list)  # of the lines
    keys: list[Key] = field(default_factory=list)
    fields: list[bytes] = field(default_factory=list)  # JSON with no braces
    times: list[int] = field(default_factory=list)

    def chosen(self, places: Sequence[int]) -> "Points":
        numbers, keys, fields, times = self.numbers, self.keys, self.fields, self.times
        return Points(
            [numbers[place] for place in places],
            [keys[place] for place in places],
            [fields[place] for place in places],
            [times[place] for place in places],
        )

    def payloads_as_json(self) -> bytes:
        parts = [b"},"] * (3 * len(self.keys))  # one join, as each copy of a megabyte counts
        parts[::3], parts[1::3] = map(attrgetter("opening"), self.keys), self.fields
        return b"".join([b"[", *parts[:-1], b"}]"]) if parts else b"[]"

    def batch(self, topic: str) -> Batch:
        """As from a file: each point is received at its own time."""
        series = [read_series(key.series) for key in self.keys]
        return Batch(topic, orjson.loads(self.payloads_as_json()), self.times.copy(), self.times, series)


@dataclass(slots=True)
class Parsed:
    points: dict[str, Points] = field(default_factory=dict)  # by topic
    bad: list[BadLine] = field(default_factory=list)  # at most MAX_NAMED
    bad_count: int = 0

    def batches(self) -> list[Batch]:
        return [points.batch(topic) for topic, points in self.points.items()]

    def refuse(self, number: int, text: bytes, reason: str) -> None:
        self.bad_count += 1
        if len(self.bad) < MAX_NAMED:
            self.bad.append(
                BadLine(number, text[:_MAX_QUOTE_LENGTH].decode(errors="replace").strip(), reason)
            )


def precision_unit(precision: str) -> int:
    if precision not in PRECISIONS:
        raise InputError(f'invalid precision "{precision}": use ns, u, ms, s, m or h')
    return PRECISIONS[precision]


def parse_lines(body: bytes, database: str, precision: str = "ns", now: int | None = None) -> Parsed:
    """Points go to the topic `/database/measurement`. One with no time gets `now`, or is bad without it."""
    parser = _Parser(precision_unit(precision), now)
    body = body.removeprefix(BOM_UTF8)
    lines = body.split(b"\n")
    if is_bare(body) and all(lines[:-1]):
        count = len(lines) - (not lines[-1])
        parser.read_plain(lines[:count], range(1, count + 1))
    else:
        parser.read_mixed(body, lines)
    parsed = parser.parsed
    for measurement, points in _by_measurement(parser.points):
        try:
            topic = _topic(database, measurement)
        except InputError as mistake:
            for number in points.numbers:
                parsed.refuse(number, lines[number - 1], str(mistake))
        else:
            parsed.points[topic] = points
    parsed.bad.sort(key=attrgetter("number"))
    return parsed


def _topic(database: str, measurement: str) -> str:
    name = f"/{database.strip('/')}/{measurement}"
    if topic_name(name) != name:
        raise InputError("a measurement's name cannot end in a slash or a space")
    if is_reserved(name):
        raise InputError("only Tidegate publishes under /tidegate/")
    return name


def _by_measurement(points: Points) -> Iterable[tuple[str, Points]]:
    measurements = list(map(itemgetter(0), points.keys))
    if len(set(measurements)) == 1:
        return [(measurements[0], points)]
    places = defaultdict(list)
    for place, measurement in enumerate(measurements):
        places[measurement].append(place)
    return [(measurement, points.chosen(its_places)) for measurement, its_places in places.items()]


class _Parser:
    def __init__(self, unit: int, now: int | None) -> None:
        self.unit, self.now = unit, now
        self.points = Points()
        self.parsed = Parsed()

    def read_mixed(self, body: bytes, lines: list[bytes]) -> None:
        plain, plain_numbers = [], []
        start = read_to = 0
        for number, line in enumerate(lines, 1):
            text = line.strip()
            if start >= read_to and text and not text.startswith(b"#"):
                if is_plain(unended := line.removesuffix(b"\r")):
                    plain.append(unended)
                    plain_numbers.append(number)
                else:  # a string may go on over several lines
                    read_to = self._read_one(body, start, number) + 1
            start += len(line) + 1
        self.read_plain(plain, plain_numbers)
        self.points = self.points.chosen(
            sorted(range(len(self.points.keys)), key=self.points.numbers.__getitem__)
        )

    def read_plain(self, lines: list[bytes], numbers: Sequence[int], step: int = _BLOCK) -> None:
        """A block that the fast form doubts is tried again in small ones, and those line by line."""
        for low in range(0, len(lines), step):
            block, block_numbers = lines[low : low + step], numbers[low : low + step]
            try:
                if max(map(len, block)) > MAX_POINT_LENGTH:
                    raise ValueError("a line's length")
                keys, fields, times = read_plain_lines(block, self.unit, self.now)
            except ValueError:
                if len(block) > _FEW:
                    self.read_plain(block, block_numbers, _FEW)
                    continue
                for line, number in zip(block, block_numbers, strict=True):
                    if line.strip():
                        self._read_one(line, 0, number)
            else:
                self._add(block_numbers, keys, fields, times)

    def _read_one(self, body: bytes, start: int, number: int) -> int:
        """Returns where its last line ends."""
        try:
            key, fields, time, end = read_point(body, start, self.unit, self.now)
            if end - start > MAX_POINT_LENGTH:
                raise BadPointError(f"a point has at most {MAX_POINT_LENGTH} bytes", end)
        except BadPointError as mistake:
            end = line_end(body, max(start, mistake.reached))
            self.parsed.refuse(number, body[start:end], str(mistake))
        else:
            self._add([number], [key], [orjson.dumps(fields)[1:-1]], [time])
        return end

    def _add(self, numbers: Sequence[int], keys: list[Key], fields: list[bytes], times: list[int]) -> None:
        self.points.numbers += numbers
        self.points.keys += keys
        self.points.fields += fields
        self.points.times += times
