"""Each target takes any text. It may raise InputError, and what it accepts must then work."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import orjson

from cacher.engine import Engine, Rules
from data_collection.requested_data import RequestedDataRule
from data_collection.trigger_rule import build_trigger, parse_variable
from generators.definition import Definition
from generators.simulation import Simulation
from infrastructure.errors import InputError
from infrastructure.storable import storable_json
from infrastructure.times import HOUR, SECOND, YEAR_2000, format_duration, parse_duration, parse_time, to_iso
from streams.language import syntax
from streams.language.parser import parse_statements
from streams.language.spelling import spell
from streams.language.time_range import split_time
from streams.rule import stream_rule
from telemetry.expressions import reference
from telemetry.fields import parse_field_ref, read_field
from telemetry.history.blocks import blocks_of, decoded, names_in
from telemetry.history.chunks import chunk_of
from telemetry.history.frames import frame_of, payloads_of, with_devices
from telemetry.history.store import Address
from telemetry.line_protocol.entries import batch_of, entries_of
from telemetry.line_protocol.parsing import parse_lines
from telemetry.line_protocol.writing import to_line
from telemetry.messages import Batch
from telemetry.payloads import parse_json
from telemetry.zones import ZoneShape
from workbench.boards.board import BoardLayout
from workbench.bridge.notices import Notices
from workbench.bridge.protocol import read_blocks
from workbench.bridge.selection import Selection
from workbench.bridge.source import parse_source

SQUARE = {
    "type": "Polygon",
    "coordinates": [[[0, 0], [4, 0], [4, 4], [0, 4], [0, 0]], [[1, 1], [2, 1], [2, 2]]],
}
YARD = ZoneShape.from_geojson("yard", SQUARE)
VALUES = [1, 1, 2.5, 0, -1e308, 2**64 - 1, "a b", "", True, None, [1, "a"], {"x": 1}, 3, 3]
PAYLOADS = [
    {"device": "d", "a": a, "b": b} for a, b in zip(VALUES * 2, [2] * len(VALUES) + VALUES[::-1], strict=True)
]


class Target(NamedTuple):
    read: Callable[[str], None]
    seeds: list[str]

    def accepts(self, text):
        with suppress(InputError):
            self.read(text)
            return True
        return False


def effects_of(rules, fast=True):
    """Once a rule is stored, any error in the engine would stop the cacher."""
    try:
        engine = Engine(rules, fast=fast)
        engine.feed(Batch("/m", PAYLOADS, [YEAR_2000 + n * SECOND for n in range(len(PAYLOADS))]))
        orjson.dumps(engine.take_changes().records)
        engine.advance(YEAR_2000 + HOUR)
    except InputError as mistake:
        raise AssertionError(mistake) from None
    effects = engine.take_effects()
    for batch in effects.accepted:
        chunk_of(batch, 1)
    return effects


def from_json(text):
    return parse_json(text.encode())[0]


def variable(text):
    name, ref = parse_variable(text)
    assert parse_field_ref(str(ref)) == ref
    read_field(PAYLOADS[-3], ref.field)
    effects_of(Rules(triggers=(build_trigger("t", {name: ref, "m": "/m.a"}, condition=f"{name} == m"),)))


def condition(text):
    trigger = build_trigger("t", {"a": "/m.a", "b": "/m.b"}, condition=text, fire="once")
    expression = trigger.condition
    for payload in PAYLOADS:
        values = {name: payload["a" if "(a)" in name else "b"] for name in expression.inputs}
        values |= payload | {"zones()": {"yard": YARD}}
        assert expression.evaluate(values) == reference.evaluate(expression.tree, values)
    rules = Rules(triggers=(trigger,), zones=(YARD,))
    quick, plain = effects_of(rules).triggers, effects_of(rules, fast=False).triggers
    assert (quick.opened, quick.ended) == (plain.opened, plain.ended)


def statement(text):
    for parsed in parse_statements(text, {"p": 1}):
        if isinstance(parsed, syntax.CreateStream):
            effects_of(Rules(streams=(stream_rule(parsed, "db"),)))
        elif isinstance(parsed, syntax.Select) and parsed.condition:
            split_time(parsed.condition, YEAR_2000)
            spell(parsed.condition)


def history(text):
    payloads = from_json(text)
    if not (type(payloads) is list and set(map(type, payloads)) == {dict}):
        raise InputError("These are no messages.")
    chunk = chunk_of(Batch("/m", payloads, YEAR_2000), 1)
    address = Address(len(payloads), 1, "_m", 0, len(chunk.body))
    [block, *others] = blocks_of(with_devices(frame_of(chunk), "device"), address, "device")
    rows = decoded([each.parquet for each in (block, *others)], names_in(block.columns)).sort("sequence")
    assert repr(payloads_of(rows)) == repr(payloads)


def board(text):
    layout = BoardLayout.parse(from_json(text))
    assert BoardLayout.parse(json.loads(storable_json(layout.as_settings()))) == layout


def moment(text):
    read = parse_time(from_json(text) if text.startswith("{") else text)
    assert parse_time(to_iso(read)) == read


def duration(text):
    length = parse_duration(text)
    assert parse_duration(format_duration(length)) == length


def lines(text):
    parsed = parse_lines(text.encode(), "db", "ns", YEAR_2000)
    for entry in entries_of(parsed):
        batch = batch_of(entry, YEAR_2000)
        for payload, series, time in zip(batch.payloads, batch.series, batch.times, strict=True):
            assert not parse_lines(to_line("m", series.tags, payload, time).encode(), "db").bad
    if parsed.bad:
        raise InputError(parsed.bad[0].reason)


def zone(text):
    shape = ZoneShape.from_geojson("z", from_json(text))
    for outline, *_ in shape.polygons:
        shape.contains(outline.points[0][1], outline.points[0][0])


def requested_data(text):
    url, _, payload = text.partition(" ")
    data = RequestedDataRule("r", url, from_json(payload))
    trigger = build_trigger("t", {"a": "/m.a"}, condition="a == 1", requested_data=(data,))
    done = effects_of(Rules(triggers=(trigger,))).triggers
    json.loads(storable_json([done.opened[0].metadata, *(post.payload for post in done.posts)]))


def create_table(text):
    batches = Simulation([Definition("g", "datagen", {"sql": text, "seed": 1})], SECOND).batches()
    if batch := next(iter(batches), None):
        orjson.dumps(batch.payloads)


def bridge_source(text):
    source = parse_source(text)
    if source.kind in ("udp", "tcp"):
        source.place.encode("idna")  # as the socket will


def bridge_parts(text):
    for _, rows in read_blocks(text.encode()):
        orjson.dumps(rows)
        to_iso(rows[0][0])


def foxglove_frame(text):
    from workbench.bridge.foxglove import Session

    session = Session(Selection(["/"]), Notices())
    try:
        session.take(text)
    except ConnectionError as failure:
        raise InputError(str(failure)) from None
    for request in session.requests():
        for asked in json.loads(request)["subscriptions"]:
            session.take(bytes([1, asked["id"] % 256, *bytes(11)]) + b"\0\1\0\0" + bytes(40))


def _table(columns, plan):
    connectors = json.dumps([{"transport": {"name": "datagen", "config": {"plan": [{"limit": 3} | plan]}}}])
    return f"CREATE TABLE t ({columns}) WITH ('connectors' = '{connectors}');"


TARGETS = {
    "variable": Target(
        variable,
        [
            "v : /m.b",
            "v:/a/b.pose.x",
            "v : /m.a[0][-1].x",
            "v : $DEVICE$.site",
            "v : /m.km/h",
            "v : /m.1/.a",
            "v : persistent://public/default/_m.a",
        ],
    ),
    "condition": Target(
        condition,
        [
            "a > 1 and not b <= 2 or a == 'a b'",
            "0 < a * b - 1 / a + a // 2 % 3 < 2 ** b",
            "a in [1, 'a', True] and b not in (2, 3) and a is not None",
            "(a << 2 | b >> 1) & 7 ^ ~a != -b",
            "abs(a) + min(a, b) + round(a, b) > sqrt(float(b)) if len(str(a)) else int(b, 16)",
            "prev(a) < a and changed(b) or rate(a) > 0.5 and age(b) < 3 or default(last(a), 0)",
            "a.lower().split(' ')[0].startswith('a') or a[0:2] == a.x or b.replace('a', 'bb') * 3",
            "inside(a, b, 'yard') or distance(a, b, 0, 0) > sum([a, hypot(a, b)])",
            "a" + " * b" * 48 + " > 1",
            "(" * 48 + "a" + " is not True)" * 48,
            "a" + "[a" * 48 + "]" * 48,
        ],
    ),
    "statement": Target(
        statement,
        [
            'CREATE STREAM s INTO "/out" ON SELECT mean(a) AS m, percentile(b, 95), last(a), stddev(a) FROM "/m" '
            "WHERE a % 2 > -1 AND (device =~ /d+/ OR b != 'x') GROUP BY time(10s, 1s), b, * fill(none) DELAY 5s",
            'CREATE STREAM f INTO db.rp.out ON SELECT *, a AS c FROM "/m" WHERE a * b / 2 < 1e3 OR b = true',
            "SELECT max(a) / 2, * FROM db..m, /c/ WHERE time > now() - 1h AND time <= '2026-01-05T10:00:00.5Z' "
            "AND a::field = $p GROUP BY time(1m) fill(0) ORDER BY time DESC LIMIT 5 OFFSET 1 SLIMIT 2 -- why",
            'SHOW TAG VALUES ON db FROM m WITH KEY IN (a, "b") WHERE a <> 1; SHOW STREAMS; DROP STREAM s',
            "SHOW MEASUREMENTS WITH MEASUREMENT =~ /m/ LIMIT 1; /* and */ CREATE DATABASE d; SHOW FIELD KEYS",
            "SELECT moving_average(derivative(mean(a), 1s), 2), integral(b) FROM /db/m/x WHERE time > now() - 1m "
            "GROUP BY time(10s) tz('Europe/Oslo'); SELECT top(a, device, 2) FROM m WHERE device =~ /^(d|e)$/",
            'SELECT count(distinct(a)), mode(b) FROM rp."/db/m"; SHOW SERIES ON "" FROM m WHERE device = 7 LIMIT 1',
        ],
    ),
    "history": Target(
        history,
        [
            json.dumps(PAYLOADS[::3]),
            '[{"a": {"b": -0.0, "": {}}, "a.b": [null]}, {"device": 7, "a": null}, {}]',
        ],
    ),
    "board": Target(
        board,
        [
            '{"name": "b", "period": "8h", "where": {"site": "north"}, "map": false, "charts": ["/m.a", '
            '{"title": "t", "fields": ["/m.b[0]", "/a.b/.c"], "devices": [7, "d"], "where": "a:1", "min": 0.5}]}'
        ],
    ),
    "time": Target(
        moment,
        [
            *("2026-01-05T10:00:00.123456789+01:00", "2026-01-05 10:00 UTC", "20260105", "2026-W01-1"),
            *(
                "1677-09-21T00:12:43.145224193Z",
                "1767607200.25",
                "-1767607200000",
                '{"sec": 1, "nanosec": 2}',
            ),
        ],
    ),
    "duration": Target(duration, ["500ms", "1h 30min", "1.5d", "2w3d4m5s", "0.000000001", "36500d"]),
    "lines": Target(
        lines,
        [
            "cpu,host=a,rack=1 v=1.5,n=2i,u=3u,on=t 1767607200000000000\nmem free=-1e3\r\n# why\n",
            'a\\ b,c\\,d=e\\=f text="two\nlines \\" \\\\",g\\ h=F -1',
        ],
    ),
    "zone": Target(
        zone,
        [
            json.dumps(SQUARE),
            json.dumps({"features": [{"type": "Feature", "geometry": SQUARE}]}),
            '{"type": "MultiPolygon", "coordinates": [[[[179, -90], [-179, 0.5], [-179, 90, 7], [179, 90]]]]}',
        ],
    ),
    "requested_data": Target(
        requested_data,
        [
            '$EVENT$ {"a": "/m.a", "fixed": "[text]", "at": "$TIME$", "more": [1, null, {"b": "_m.b[0]"}]}',
            'https://example.org:8443/a?b=c {"event": "$EVENT$", "who": "$DEVICE$", "site": "$DEVICE$.site"}',
        ],
    ),
    "bridge_source": Target(
        bridge_source, ["udp:0.0.0.0:14550", "tcp://[::1]:5760", "/dev/ttyS0,57600", "wss://a.b:8765/c"]
    ),
    "bridge_parts": Target(
        bridge_parts,
        [
            '{"key": "k", "device": "d", "topics": [["/m", 2]], "if_read": false}\n[[1, {"a": [1.5]}], [2, {}]]\n'
        ],
    ),
    "foxglove_frame": Target(
        foxglove_frame,
        [
            '{"op": "advertise", "channels": [{"id": 1, "topic": "/m", "encoding": "cdr", "schemaName": "a/msg/B", '
            '"schema": "int8[] a\\nstring b", "schemaEncoding": "ros2msg"}]}',
            '{"op": "advertise", "channels": [{"id": 1, "topic": "m", "encoding": "protobuf", "schemaName": "a.B", '
            '"schema": "CgA="}]}',
            '{"op": "unadvertise", "channelIds": [1]}',
            '{"op": "status", "level": 1, "message": "slow"}',
        ],
    ),
    "create_table": Target(
        create_table,
        [
            _table(
                "id BIGINT NOT NULL PRIMARY KEY, \"a b\" DECIMAL(5, 2), at TIMESTAMP LATENESS INTERVAL '1' DAY",
                {},
            ),
            _table(
                "a INT ARRAY, b MAP<VARCHAR(3), DOUBLE>, c ROW(d DATE, e TIME NULL), f UUID, g BOOLEAN", {}
            ),
            _table(
                "a SMALLINT, b VARCHAR, c REAL, PRIMARY KEY (a)",
                {
                    "rate": 5,
                    "fields": {
                        "a": {"strategy": "zipf", "range": [1, 9], "e": 2},
                        "b": {"values": ["x"]},
                        "c": {"scale": 2, "null_percentage": 50},
                    },
                },
            )
            + " -- why\nCREATE VIEW v AS SELECT ';' FROM t;",
        ],
    ),
}
