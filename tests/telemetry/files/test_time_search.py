import pytest

from infrastructure.errors import InputError
from infrastructure.times import HOUR, MICROSECOND, MILLISECOND, MINUTE, SECOND
from tests.telemetry.files.support import TEN, fields_found, recording, rows_of, times


@pytest.mark.parametrize(
    "content",
    [
        "Zeit;v\n25.01.2026 10:00;1\n25.01.2026 10:01;2\n",
        "Datum;Uhrzeit;v\n25.01.2026;10:00;1\n25.01.2026;10:01;2\n",
        "Date,Time,v\n2026-01-25 00:00:00,10:00,1\n2026-01-25 00:00:00,10:01,2\n",
        "Logger,Fridge\nSerial,12345\nStart,2026-01-25 09:00\nZeit,v\n2026-01-25 10:00,1\n2026-01-25 10:01,2\n",
        "#,Date-Time (EST/EDT),v\n1,01/25/2026 05:00:00,1\n2,01/25/2026 05:01:00,2\n",
        "logged,v\n1769335200,1\n1769335260,2\n",
        '"Date Time, GMT-05:00",v\n01/25/26 05:00:00 AM,1\n01/25/26 05:01:00 AM,2\n',
        "Time (Europe/Oslo),v\n2026-01-25 11:00,1\n2026-01-25 11:01,2\n",
        "date,seen,v\n2019-03-04,2026-01-25 10:00,1\n2019-03-04,2026-01-25 10:01,2\n",
        "timestamp,seen\n2025-03-04 08:00,2026-01-25 10:00\n2025-03-04 08:00,2026-01-25 10:01\n",
        "timestamp,time_utc_usec\n20471648,1769335200000000\n80471648,1769335260000000\n",
        '{"up":{"received_at":"2026-01-25T10:00:00Z"}}\n{"up":{"received_at":"2026-01-25T10:01:00Z"}}',
    ],
)
def test_the_time_is_found_whatever_its_column_is_called(content):
    assert times(content) == [TEN, TEN + MINUTE]


def test_each_trucks_date_of_service_is_no_time():
    rows = [f"T{n},2025-0{n}-04 08:00,2026-01-25 10:0{minute}\n" for minute in range(4) for n in (1, 2)]
    assert fields_found("truck,date,logged\n" + "".join(rows))[1] == "logged"


@pytest.mark.parametrize(
    "content", ["time\n2026-01-24 24:00:00", "time\n24.01.2026 24:00", "date,time\n24/01/2026,24:00:00"]
)
def test_24_o_clock_is_the_end_of_its_day(content):
    assert times(content) == [TEN - 10 * HOUR]


@pytest.mark.parametrize(
    ("column", "unit"), [("TimeUS", MICROSECOND), ("t_ms", MILLISECOND), ("time [s]", SECOND)]
)
def test_a_unit_in_the_name_or_an_option_reads_a_clock_that_counts_from_boot(column, unit):
    assert times(f"{column},v\n5,1\n70,1\n") == [5 * unit, 70 * unit]
    assert times(f"{column},v\n5,1\n70,1\n", time_unit="ns") == [5, 70]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("timestamp,v\n19501444,1\n22673775,0\n", {}, "log.csv:2: .* --time-unit"),
        ("timestamp,v\n19501444,1\n22673775,0\n", {"needs_time": False}, "--time-unit"),
        ("up,v\n19501444,1\n22673775,0\n", {"time_field": "up"}, "--time-unit"),
        ("timestamp\n946000000\n947000000\n948000000\n", {}, "--time-unit"),
        ("timestamp\n" + "".join(f"{1_500_000_000 + 100_300 * n}\n" for n in range(6)), {}, "--time-unit"),
        ("timestamp\n5000000000\n5000100000\n", {}, "--time-unit"),
        ("begun,ended\n2026-01-25 10:00,2026-01-25 10:01\n", {}, '"begun", "ended" .* --time-field'),
        ("date,v\n" + "2019-03-04,1\n" * 5, {}, '"date" does not advance'),
        ("Date-Time (IST),v\n2026-01-25 10:00,1\n", {}, '"IST" .* names no one time zone'),
        ('{"readings":[{"ts":1769335200}]}', {}, "each: readings"),
    ],
)
def test_a_time_that_is_in_doubt_is_refused(content, options, message):
    with pytest.raises(InputError, match=message):
        times(content, **options)


@pytest.mark.parametrize(
    ("unset", "real"), [(12, 1769335200), ("1970-01-01 00:00:12", "2026-01-25 10:00:00")]
)
def test_a_row_from_a_clock_that_was_never_set_is_counted(unset, real):
    with recording(f"time\n{unset}\n{real}\n{real}\n") as files:
        assert [time for time, _ in rows_of(files.batches())] == [TEN, TEN]
        assert files.problems == [f'log.csv:2: "{unset}" in "time" is from a clock that was never set.']
