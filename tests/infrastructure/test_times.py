from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from infrastructure.errors import InputError
from infrastructure.times import MAX_DURATION, SECOND, format_duration, parse_duration, read_time, to_iso

MOMENT = 1_767_225_601_500_000_000


@pytest.mark.parametrize(
    "value",
    [
        *(1767225601.5, 1767225601500, 1767225601500.0, 1767225601500000, MOMENT, "1767225601.5"),
        *("2026-01-01T00:00:01.5Z", "2026-01-01 00:00:01.500", "2026-01-01t02:00:01.5+02:00"),
        *({"sec": 1767225601, "nanosec": 500_000_000}, {"secs": 1767225601, "nsecs": 500_000_000}),
    ],
)
def test_every_spelling_gives_the_same_moment(value):
    assert read_time(value) == MOMENT


@pytest.mark.parametrize("value", [None, True, "soon", "", [], {}, float("nan"), 1e300, 9e10, "9999-01-01"])
def test_what_is_no_time(value):
    assert read_time(value) is None


def test_a_time_with_no_zone_is_in_the_topics():
    assert to_iso(read_time("2026-07-01 12:00", ZoneInfo("Europe/Berlin"))) == "2026-07-01T10:00:00Z"


@pytest.mark.parametrize(
    ("text", "seconds"), [("500ms", 0.5), ("1h30m", 5400), ("2D", 172800), (1.5, 1.5), ("5 min", 300)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds * SECOND


@pytest.mark.parametrize("text", ["", "5x", "1h30", "-3", "soon", True, float("inf"), "9999999d"])
def test_bad_durations(text):
    with pytest.raises(InputError):
        parse_duration(text)


@given(st.integers(0, 2**62))
def test_a_moment_reads_back_to_the_nanosecond(moment):
    assert read_time(to_iso(moment)) == moment


@given(st.integers(0, MAX_DURATION))
def test_a_duration_reads_back(length):
    assert parse_duration(format_duration(length)) == length
