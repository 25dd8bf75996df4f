import pytest

from infrastructure.errors import InputError
from infrastructure.times import MINUTE, SECOND
from streams.chains import MAX_CHAIN, in_order
from streams.rule import Column, StreamRule, parse_stream


def link(name, source, target):
    return StreamRule(name, source, target, ())


def test_a_statement_becomes_a_rule():
    rule = parse_stream(
        "create stream s into db.week.p on select percentile(v, 99.5), MAX(v) as top from db..m "
        "group by time(1m, 15s), zone, * fill(none) delay 0s;"
    )
    columns = Column("percentile_v", "v", "percentile", 99.5), Column("top", "v", "max")
    assert rule == StreamRule(
        "s", "/db/m", "/db/week/p", columns, False, None, MINUTE, 15 * SECOND, ("zone",), True, delay=0
    )


@pytest.mark.parametrize(
    ("select", "message"),
    [
        ("sum(v) FROM d..m GROUP BY time(1m) fill(0)", "only fill.none. at line 2, char 43"),
        ("sum(v) FROM d..m GROUP BY time(1m) LIMIT 5", "takes no LIMIT"),
        ("sum(v) FROM d..m GROUP BY time(1m) ORDER BY time DESC", "takes no ORDER BY"),
        ("v FROM d..m tz('CET')", "tz.. needs GROUP BY time"),
        ("sum(v) FROM d..m, d..n GROUP BY time(1m)", "one source"),
        ("sum(v) FROM d../m/ GROUP BY time(1m)", "expected one measurement"),
        ("sum(v) FROM m GROUP BY time(1m)", 'database name required for "m"'),
        ("sum(v) FROM d..out GROUP BY time(1m)", "its own rows"),
        ("sum(v) FROM d..m", "a call needs windows"),
        ("sum(v) FROM d..m GROUP BY host", "GROUP BY needs time"),
        ("sum(v) FROM d..m GROUP BY time(1m), /h/", "expected a key or"),
        ("sum(v) FROM d..m GROUP BY time(1ns)", "between 1ms and"),
        ("sum(v) FROM d..m WHERE time > now() GROUP BY time(1m)", 'found "time"'),
        ("v FROM d..m WHERE v > 1 DELAY 5s", "DELAY needs"),
        ("v FROM d..m GROUP BY time(1m)", "expected a call"),
        ("sum(v) * w FROM d..m GROUP BY time(1m)", 'found "w", expected a call.* char 17'),
        ("sum(v - mean(v)) FROM d..m GROUP BY time(1m)", "found mean.. inside a call.* second stream"),
        ("sum('v' * w) FROM d..m GROUP BY time(1m)", "double quotes"),
        ("sum(2 * 3) FROM d..m GROUP BY time(1m)", "reads no field"),
        ("sum(v * time) FROM d..m GROUP BY time(1m)", "expected a field's name"),
        ("sum(v =~ /a/) FROM d..m GROUP BY time(1m)", "expected a field's name"),
        ("sum(sqr(v)) FROM d..m GROUP BY time(1m)", 'Did you mean "sqrt"'),
        ("sum(sqrt(v, 2)) FROM d..m GROUP BY time(1m)", "but it takes 1"),
        ("sum(v) / (1 / 0) FROM d..m GROUP BY time(1m)", "cannot be computed"),
        ("sum(*) FROM d..m GROUP BY time(1m)", "expected a field's name"),
        ("sum('v') FROM d..m GROUP BY time(1m)", "double quotes"),
        ("sum(v, w) FROM d..m GROUP BY time(1m)", "takes one field"),
        ("meen(v) FROM d..m GROUP BY time(1m)", 'undefined function meen.* Did you mean "mean"'),
        ("percentile(v) FROM d..m GROUP BY time(1m)", "a field and a number"),
        ("percentile(v, 101) FROM d..m GROUP BY time(1m)", "up to 100"),
        ("percentile(v, 5), percentile(v, 9) FROM d..m GROUP BY time(1m)", "is taken at line 2, char 26"),
        ("last(v) AS host FROM d..m GROUP BY time(1m), host", '"host" is taken'),
        ("v FROM d..m WHERE v > 1; DROP STREAM s", "a second statement"),
    ],
)
def test_a_clause_that_cannot_be_honoured_is_refused(select, message):
    with pytest.raises(InputError, match=message):
        parse_stream(f"CREATE STREAM s INTO d..out ON\nSELECT {select}")


def test_a_stream_cannot_write_events():
    with pytest.raises(InputError, match="Only Tidegate"):
        parse_stream('CREATE STREAM s INTO "/tidegate/events" ON SELECT * FROM "/m" WHERE v > 1')


def test_streams_come_after_those_that_they_read():
    streams = [link("a", "/2", "/3"), link("b", "/1", "/2"), link("c", "/0", "/1")]
    assert [stream.name for stream in in_order(streams)] == ["c", "b", "a"]


def test_a_cycle_is_refused():
    with pytest.raises(InputError, match='cycle: "a" > "b" > "c" > "a"'):
        in_order([link("a", "/0", "/1"), link("b", "/1", "/2"), link("c", "/2", "/0")])


def test_a_chain_has_a_longest_length():
    chain = [link(f"s{n}", f"/{n}", f"/{n + 1}") for n in range(MAX_CHAIN + 1)]
    assert len(in_order(chain[1:])) == MAX_CHAIN
    with pytest.raises(InputError, match="chain of more than"):
        in_order(chain)
