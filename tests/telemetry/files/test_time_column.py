from datetime import UTC
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from infrastructure.errors import InputError
from infrastructure.times import HOUR, MINUTE, parse_time, read_time, to_datetime
from telemetry.files.time_column import TimeColumn
from telemetry.reading.clocks import TimeField
from tests.telemetry.files.support import TEN, read, times


@pytest.mark.parametrize(
    ("cell", "time_format"),
    [
        ("2026-01-25 11:00:00", ""),
        ("2026-01-25T10:00:00Z", ""),
        ("1769335200000", ""),
        ("25/01/2026 11:00", ""),
        ("1/25/26 11:00:00 AM", ""),
        ("25.01.2026 11:00:00,000", ""),
        ("2026/01/25 11:00", ""),
        ("25-Jan-2026 11:00", ""),
        ("January 25, 2026 11:00", ""),
        ("Sun, 25 Jan 2026 10:00:00 GMT", ""),
        ("25/Jan/2026:15:30:00 +0530", ""),
        ("46047.4583333333", "serial"),
        ("202601251100", "%Y%m%d%H%M"),
    ],
)
def test_a_spelling_gives_the_moment_and_one_that_the_live_engine_reads(cell, time_format):
    ((time, payload),) = read(
        f"time;v\n{cell};1\n", topic={"timezone": "Europe/Oslo"}, time_format=time_format
    )
    assert time == read_time(payload["time"], ZoneInfo("Europe/Oslo")) == TEN


@pytest.mark.parametrize("topic", [{}, {"time_field": "date"}, {"time_field": "time"}])
def test_a_date_and_a_time_of_day_in_two_columns_are_joined(topic):
    assert times("Date,Time,v\n25/01/2026,10:00:00,1\n25/01/2026,1:30 PM,1\n", topic=topic) == [
        TEN,
        TEN + 210 * MINUTE,
    ]


def test_a_date_far_down_the_file_tells_day_from_month():
    early = "time,v\n" + "01/02/2026 10:00,1\n" * 15_000
    assert times(early + "13/02/2026 10:00,1\n")[0] == parse_time("2026-02-01T10:00Z")
    assert times(early + "01/13/2026 10:00,1\n")[0] == parse_time("2026-01-02T10:00Z")


def test_an_order_that_no_date_tells_is_asked_for():
    content = "time,v\n01/02/2026 10:00,1\n"
    with pytest.raises(InputError, match='log.csv:2: "01/02/2026 10:00" may .* --time-format day-first'):
        times(content)
    assert times(content, time_format="month-first") == [parse_time("2026-01-02T10:00Z")]


def test_spreadsheet_serials_are_not_taken_for_seconds():
    with pytest.raises(InputError, match="--time-format serial"):
        times("t,v\n46047.25,1\n", topic={"time_field": "t"})


@pytest.mark.parametrize(
    ("cell", "pattern", "hours"),
    [("20260125", "%Y%m%d", -10), ("2026012510", "%Y%m%d%H", 0), ("202601251000", "%Y%m%d%H%M", 0)],
)
def test_a_date_in_digits_alone_is_not_taken_for_an_epoch_time(cell, pattern, hours):
    content, topic = f"t,v\n{cell},1\n", {"time_field": "t"}
    with pytest.raises(InputError, match=f'log.csv:2: .* --time-format "{pattern}" or'):
        times(content, topic=topic)
    assert times(content, topic=topic, time_format=pattern) == [TEN + hours * HOUR]
    assert times(content, topic=topic, time_format="epoch") == [read_time(int(cell))]


@pytest.mark.parametrize("zone", ["", "Z", "+00:00"])
def test_nanoseconds_are_kept_and_order_the_rows(zone):
    cells = [f"2026-01-25T10:00:00{fraction}{zone}" for fraction in ("", ".0000009", ".000000001")]
    assert times("\n".join(["time", *cells])) == [TEN, TEN + 1, TEN + 900]


def test_the_hour_that_comes_twice_keeps_its_order():
    clock = ["01:40", "02:00", "02:20", "02:40", "02:00", "02:20", "02:40", "03:00"]
    rows = read("time\n" + "".join(f"2025-10-26 {at}\n" for at in clock), topic={"timezone": "Europe/Oslo"})
    first = parse_time("2025-10-26T01:40Z") - 2 * HOUR
    assert [time for time, _ in rows] == [first + 20 * MINUTE * n for n in range(8)]
    assert all(time == read_time(row["time"], ZoneInfo("Europe/Oslo")) for time, row in rows)


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("step", [1, 20, 30, 45, 60])
def test_the_hour_that_comes_twice_is_settled_for_each_device_whichever_way_the_file_runs(
    step, grouped, backward
):
    start, oslo = parse_time("2025-10-25T21:00Z"), ZoneInfo("Europe/Oslo")
    rows = [(start + minute * MINUTE, device) for minute in range(0, 421, step) for device in "ab"]
    written = sorted(rows, key=lambda row: row[::-1] if grouped else row, reverse=backward)
    content = "".join(
        f"{to_datetime(at).astimezone(oslo):%d.%m.%Y %H:%M},{name},{at}\n" for at, name in written
    )
    found = read("time,device,truth\n" + content, topic={"timezone": "Europe/Oslo"})
    assert [time for time, _ in found] == [row["truth"] for _, row in found] == [at for at, _ in rows]


def test_rows_of_one_second_stay_in_one_pass_of_that_hour():
    content = "time\n" + "".join(f"2025-10-26 {at}\n" * 3 for at in ("01:59:59", "02:00:00", "02:00:01"))
    assert max(times(content, topic={"timezone": "Europe/Oslo"})) == parse_time("2025-10-26T00:00:01Z")


NEAR_UNITS = st.sampled_from([0, 1.7e9, 1e11, 1.7e12, 1e14, 1.7e15, 1e17, 1.7e18, 1e19])
NUMBERS = NEAR_UNITS.flatmap(
    lambda base: st.lists(
        st.integers(-2, 9).map(int(base).__add__) | st.floats(base - 2, base + 9), min_size=1
    )
)
TEXTS = st.sampled_from([st.none(), st.just(UTC), st.none() | st.timezones()]).flatmap(
    lambda zones: st.lists(st.datetimes(timezones=zones).map(lambda moment: moment.isoformat()), min_size=1)
)


@given(NUMBERS | TEXTS | st.lists(st.booleans() | st.none() | st.integers(0, 9), min_size=1))
def test_the_fast_reading_of_a_column_equals_the_plain_one(values):
    found = TimeColumn(TimeField("t"), is_before_2000=True).read_all([{"t": value} for value in values])
    assert found == [read_time(value) for value in values]
