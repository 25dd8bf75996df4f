"""Each statement gives what a real InfluxDB gives for the same points."""

import csv
import random

import pytest

from infrastructure.times import SECOND, parse_time
from streams.influx.transforms import TRANSFORMS
from telemetry.history.jobs import compact_history
from tests.support.effort import EFFORT

QUERIES = 60 if EFFORT > 1 else 20  # for each seed
CALLS = ["count", "sum", "mean", "min", "max", "first", "last", "spread", "stddev", "median"]
SMALL = [
    'm,h=a,r=x v=1,i=1i,s="q",b=t 10',
    "m,h=b v=5,i=4i 11",
    "m,h=a,r=x v=5,w=2 25",
    "m,h=b i=9i 52",
    "m,h=c w=1 70",
    "m,h=c w=3,i=2i 70",
    "m,h=c v=-1 -15",
    "n z=1 3",
    "wide n=9007199254740993i 5",
    r'odd\ name\,,t\ \=k=v\ \,\=\w f\ \,\=="a \"b\" \\ \n, c=d" 4',
]
RANGE = "WHERE time >= 0 AND time < 80s"
STATEMENTS = f"""
SELECT * FROM m
SELECT * FROM /./
SELECT * FROM "odd name," GROUP BY *
SELECT v, h, r, nope FROM m
SELECT h FROM m
SELECT time AS t, v, v, v AS v FROM m
SELECT * FROM m GROUP BY h
SELECT *::field FROM m
SELECT /v|h/ FROM m
SELECT v, h::tag FROM m, n
SELECT v FROM m GROUP BY * ORDER BY time DESC
SELECT * FROM m, n ORDER BY time DESC LIMIT 2
SELECT v FROM m LIMIT 2 OFFSET 1
SELECT v FROM m GROUP BY h LIMIT 1
SELECT v FROM m GROUP BY h SLIMIT 1 SOFFSET 1
SELECT v FROM m GROUP BY nope, /^r/
SELECT v FROM m WHERE i > 2 OR h = 'c'
SELECT v FROM m WHERE r = '' AND h !~ /c/
SELECT v FROM m WHERE s = 'q' AND b = true
SELECT v FROM m WHERE s != 'z' AND nope != 'z'
SELECT v FROM m WHERE s = '' OR h = 'b'
SELECT count(v) FROM m WHERE s !~ /z/ AND r =~ /.*/
SELECT n % 10 FROM wide WHERE n % 2 = 1
SELECT -i % 3, v % 2, i % 0, v % 0 FROM m
SELECT v FROM m WHERE time = 10s
SELECT v FROM m WHERE time > '1970-01-01T00:00:10Z' AND time <= 25000ms
SELECT v * 2, v + i FROM m
SELECT v FROM nope
SELECT max(v) FROM m WHERE time > 5s
SELECT mean(v) FROM m WHERE time > 5s
SELECT max(v), min(v) FROM m
SELECT max(i), h, v FROM m
SELECT last(v), h FROM m {RANGE} GROUP BY time(20s) fill(none)
SELECT last(v), h FROM m {RANGE} GROUP BY time(20s)
SELECT last(v), w, i FROM m {RANGE} GROUP BY time(20s) fill(7)
SELECT first(s) FROM m
SELECT percentile(i, 50), h FROM m
SELECT max(v) * 2 FROM m
SELECT mean(*), count(*), last(/v|s/) AS x FROM m
SELECT count(v), count(nope), count(h) FROM m
SELECT sum(v), sum(w) FROM m GROUP BY h fill(7)
SELECT median(i), spread(i), stddev(w) FROM m GROUP BY h
SELECT sum(v) + sum(i), 100 - mean(v), sum(i) / 5, sum(i) % 5, sum(i) / 0 FROM m
SELECT count(v), count(w), sum(w) FROM m WHERE time < 80s GROUP BY time(20s), h
SELECT count(v), sum(i), mean(i) FROM m {RANGE} GROUP BY time(10s) fill(1.5)
SELECT sum(i) FROM m {RANGE} GROUP BY time(10s) fill(previous) ORDER BY time DESC
SELECT mean(v) FROM m WHERE time > now() - 1h GROUP BY time(1m)
SELECT derivative(v), difference(i), elapsed(s, 1s) FROM m GROUP BY h
SELECT derivative(v, 1m), mean(v) FROM m fill(3)
SELECT derivative(*), elapsed(*) FROM m
SELECT non_negative_derivative(mean(/v|i/), 1s) AS rate FROM m {RANGE} GROUP BY time(10s)
SELECT 8 * non_negative_difference(last(i)), mean(v) FROM m {RANGE} GROUP BY time(10s) fill(previous)
SELECT derivative(integral(v)) FROM m {RANGE} GROUP BY time(20s) fill(none)
SELECT integral(v) FROM m {RANGE}
SELECT integral(i, 10s), mean(v) FROM m WHERE time > 5s
SELECT integral(v), count(v) FROM m {RANGE} GROUP BY time(5s) fill(7)
SELECT distinct(i) * 2 FROM m
SELECT distinct(s) FROM m
SELECT distinct(h) FROM m
SELECT count(distinct(v)), count(distinct(b)), mean(v) FROM m
SELECT mode(*) FROM m
SELECT top(v, 2), h, i FROM m
SELECT top(i, h, 2) AS most, v FROM m
SELECT bottom(v, h, r, 5) FROM m
SELECT top(v, 2) * 2 FROM m ORDER BY time DESC
SHOW SERIES
SHOW SERIES FROM m WHERE h != 'b' LIMIT 1 OFFSET 1
SHOW MEASUREMENTS
SHOW MEASUREMENTS WITH MEASUREMENT =~ /^[mn]/ LIMIT 1 OFFSET 1
SHOW MEASUREMENTS WHERE h = 'a'
SHOW MEASUREMENTS WHERE h = 'nobody'
SHOW TAG KEYS
SHOW TAG KEYS FROM m WHERE h = 'b'
SHOW TAG VALUES WITH KEY =~ /./
SHOW TAG VALUES FROM m WITH KEY != r
SHOW TAG VALUES FROM m WITH KEY IN (h, r) WHERE r = 'x'
SHOW TAG VALUES FROM m WITH KEY = h LIMIT 1 OFFSET 1
SHOW FIELD KEYS
SHOW FIELD KEYS FROM n
""".strip().splitlines()


@pytest.fixture
def both(influxd, store, ask):
    class Both:
        database = influxd.new_database()

        def write(self, lines):
            influxd.write(self.database, lines, precision="s")
            store(self.database, lines)

        def agree_on(self, statement):
            """Returns the number of rows."""
            theirs = influxd.query(statement, self.database, epoch="ns")
            assert "error" not in theirs, statement
            tables = theirs.get("series", [])
            for table in tables:
                table.pop("partial", None)  # it says so of any long series, though it sends it whole
                table["values"] = [list(map(close_to, row)) for row in table["values"]]
            ours = ask(statement, self.database)
            assert ours == tables, statement
            return sum(len(table["values"]) for table in tables)

    return Both()


class Near(float):
    """Sums in another order differ in their last digits."""

    def __eq__(self, other):
        return type(other) in (int, float) and abs(self - other) <= 1e-9 * max(1, abs(self))


def close_to(value):
    return Near(value) if type(value) in (int, float) and abs(value) < SECOND else value


def test_each_clause(both):
    both.write(SMALL)

    assert sum(map(both.agree_on, STATEMENTS)) > 100


def random_lines(chance, count):
    for _ in range(count):
        host = chance.randrange(4)
        tags = f",host=h{host}" + chance.choice(["", ",site=north", ",site=south"])
        fields = [
            f"f={chance.uniform(-100, 100)}",
            f"n={chance.randint(-(10**6), 10**6)}i",
            f"rare={chance.random()}",
        ]
        fields = chance.sample(fields[: 3 if chance.random() < 0.05 else 2], chance.randint(1, 2))
        yield f"m{tags} {','.join(fields)} {chance.randrange(-300, 900)}"


def random_select(chance):
    def call():
        field = chance.choice(["f", "n", "rare"])
        name = chance.choice([*CALLS, "percentile"])
        if name in ("first", "last") and not interval and keys != ["*"]:
            name = "count"  # of series that tie in time, InfluxDB would take any one
        return (
            f"percentile({field}, {chance.choice([50, 90, 99.9])})"
            if name == "percentile"
            else f"{name}({field})"
        )

    interval = chance.choice([[], ["time(7s)"], ["time(1m)"], ["time(1m, 13s)"], ["time(5m, -20s)"]])
    keys = interval + chance.choice([[], [], ["host"], ["site", "host"], ["*"]])
    calls = [call() for _ in range(chance.randint(1, 3))]
    order = chance.choice(["", "", " ORDER BY time DESC"])
    start = chance.randrange(-400, 500)
    conditions = [f"time < {start + chance.randrange(1, 900)}s"]
    conditions += chance.choice([[], [], ["host = 'h1'"], ["(site != 'north' OR host =~ /[23]/)"], ["f > 0"]])
    # With no start, InfluxDB can fill for ever when the windows have an offset or run backwards.
    has_offset = "," in "".join(interval)
    if order or has_offset or chance.random() < 0.5:
        conditions.append(f"time >= {start}s")
    # It also draws its lines wrongly through windows with an offset before 1970.
    fills = ["null", "none", "previous", "0", "-2.5"] + ["linear"] * (start > 300 or not has_offset)
    return (
        f"SELECT {', '.join(calls)} FROM m WHERE {' AND '.join(conditions)}"
        + (f" GROUP BY {', '.join(keys)}" if keys else "")
        + (f" fill({chance.choice(fills)})" if interval else "")
        + order
        # InfluxDB counts each call's rows apart, and can then give more than the limit.
        + (chance.choice(["", " LIMIT 5", " LIMIT 3 OFFSET 2"]) if len(calls) == 1 else "")
    )


@pytest.mark.parametrize("seed", range(2 * EFFORT))
def test_random_queries_of_random_points_some_sent_again(both, seed, request):
    chance = random.Random(seed)
    for _ in range(12):
        both.write(sorted(random_lines(chance, 60), key=lambda _: chance.random()))
    if seed % 2:
        compact_history()
        request.getfixturevalue("small_frames")

    assert sum(both.agree_on(random_select(chance)) for _ in range(QUERIES)) > 5 * QUERIES
    assert both.agree_on("SELECT * FROM m GROUP BY *") > 600


def counter_lines(chance):
    """No two share a time, since InfluxDB takes those in any order. Counters reset, and hosts fall silent."""
    counters = [0] * 3
    for time in sorted(chance.sample([*range(400), *range(600, 1200)], 300)):
        host = chance.randrange(2 if 800 < time < 1000 else 3)
        counters[host] = 0 if chance.random() < 0.05 else counters[host] + chance.randrange(100)
        fields = [f"n={counters[host]}i", f"f={chance.uniform(-9, 9)}", f"few={chance.randrange(5)}"]
        yield f"m,host=h{host} {','.join(chance.sample(fields, chance.randint(2, 3)))} {time}"


def random_transform(chance, inner):
    name = chance.choice(list(TRANSFORMS))
    arguments = {"": [""], "unit": ["", ", 1s", ", 7m"], "count": [", 2", ", 5"]}[TRANSFORMS[name].takes]
    return f"{name}({inner}{chance.choice(arguments)})"


def random_new_select(chance):
    interval = chance.choice(["", "time(20s)", "time(1m)", "time(3m, 13s)"])
    keys = chance.choice(["", "host"])
    order = chance.choice(["", "", " ORDER BY time DESC"])
    fill = f" fill({chance.choice(['null', 'none', 'previous', 'linear', '0', '-2.5'])})" if interval else ""

    def column():
        field = chance.choice(["f", "n", "few"])
        if not interval:
            return random_transform(chance, field)
        inner = f"{chance.choice(['mean', 'max', 'last', 'sum', 'count', 'median'])}({field})"
        inner = chance.choice([inner] * 5 + ["count(distinct(few))", "mode(f)"])
        for _ in range(chance.choice([0, 1, 1, 1, 2])):
            inner = random_transform(chance, inner)
        return inner

    columns = [column() for _ in range(chance.randint(1, 2))]
    if chance.random() < 0.3:
        alone = ["distinct(few)", "top(few, 3)", "bottom(n, 3), f, host", "top(f, host, 2)"]
        # InfluxDB mixes up the groups of an integral, and its windows when they run backwards.
        columns = [chance.choice(alone + ["integral(f, 1m)"] * 3 * (not keys and not order))]
    start = chance.randrange(400, 700)
    # With top and bottom, InfluxDB puts the limit on the points that it reads.
    may_limit = len(columns) == 1 and not columns[0].startswith(("top", "bottom"))
    return (
        f"SELECT {', '.join(columns)} FROM m WHERE time >= {start}s AND time < {start + chance.randrange(600)}s"
        + (f" GROUP BY {', '.join(filter(None, [interval, keys]))}" if interval or keys else "")
        + fill
        + order
        + (chance.choice(["", "", " LIMIT 5", " LIMIT 3 OFFSET 2"]) if may_limit else "")
    )


@pytest.mark.parametrize("seed", range(EFFORT))
def test_random_transforms_and_rankings_of_counters(both, seed, small_frames):
    chance = random.Random(seed)
    both.write(list(counter_lines(chance)))

    assert sum(both.agree_on(random_new_select(chance)) for _ in range(QUERIES)) > 3 * QUERIES


def test_a_limit_reads_on_until_a_transform_has_met_it(both):
    both.write([f"m v={1000 - time if time < 300 else time} {time}" for time in range(310)])

    assert both.agree_on("SELECT non_negative_difference(v) FROM m LIMIT 2") == 2


@pytest.mark.parametrize(
    ("pattern", "interval"),
    [
        pytest.param("machine_temperature.csv", "6h", marks=pytest.mark.long),
        pytest.param("ambient_temperature.csv", "1w", marks=pytest.mark.long),
        pytest.param("speed_*.csv", "3h", marks=pytest.mark.long),
        ("occupancy.txt", "1h"),
    ],
)
def test_public_sensor_data(both, shared, pattern, interval):
    for path in sorted((shared / "data").glob(pattern)):
        (_, *names), *rows = csv.reader(path.read_text().splitlines())
        rows = [row[-len(names) - 1 :] for row in rows]
        both.write(
            [
                f"m,file={path.stem} {','.join(map('{}={}'.format, names, values))} {parse_time(time) // SECOND}"
                for time, *values in rows
            ]
        )
    calls = ", ".join([*(f"{call}(*)" for call in CALLS), "percentile(*, 95)"])
    windows = f"WHERE time < '2015-10-01' GROUP BY time({interval}), file fill(none)"

    assert both.agree_on(f"SELECT {calls} FROM m {windows}") > 40
    rates = "non_negative_derivative(mean(*), 1h), moving_average(max(*), 4), cumulative_sum(sum(*))"
    assert both.agree_on(f"SELECT {rates} FROM m {windows.replace('WHERE', 'WHERE time > 0 AND')}") > 40
    assert both.agree_on("SELECT * FROM m GROUP BY file") > 2000


def test_local_days_and_hours(both):
    first = parse_time("2026-03-25T00:00:00Z") // SECOND
    hours = [*range(0, 200, 5), *range(5050, 5250)]
    both.write([f"m v={hour % 17} {first + hour * 3600}" for hour in hours])

    for zone in ("Europe/Berlin", "Asia/Kolkata", "America/New_York"):
        for windows in ("time(1d)", "time(1d) fill(linear)", "time(1h) fill(none)"):
            span = "time >= '2026-03-26' AND time < '2026-10-29'"
            assert both.agree_on(f"SELECT mean(v) FROM m WHERE {span} GROUP BY {windows} tz('{zone}')") > 200
        for column in (
            "derivative(mean(v)), elapsed(max(v), 1h)",
            "integral(v, 1h)",
            "top(v, 2)",
            "distinct(v)",
        ):
            assert both.agree_on(f"SELECT {column} FROM m WHERE {span} GROUP BY time(1d) tz('{zone}')") > 10
