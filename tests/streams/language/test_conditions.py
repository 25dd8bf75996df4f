from zoneinfo import ZoneInfo

import pytest

from infrastructure.errors import InputError
from infrastructure.times import DAY, HOUR, SECOND
from streams.language.conditions import compile_condition
from streams.language.time_range import TimeRange, split_time
from tests.streams.language.test_parser import condition

PAYLOAD = {"host": "a1", "v": 5, "on": True, "text": "5", "nothing": None, "pose": {"x": 1.5}}
PAYLOAD |= {"gone": "unavailable", "power": "OFF", "off": False}


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("v > 4.5 AND host = 'a1'", True),
        ("v > 5 OR host != 'a1'", False),
        ("host =~ /^a\\d$/", True),
        ("host !~ /1/", False),
        ("missing = '' AND nothing != 'x' AND missing !~ /x/", True),
        ("missing::field != 'x'", False),
        ("missing != 1 OR missing = nothing", False),
        ("text = 5 AND text > 4 AND v = '5' AND text < '10'", True),
        ("text = '5.0' OR v =~ /5/ OR host > 0 OR host != 0 OR v != 'x' OR gone != 0 OR gone < text", False),
        ("power = false AND gone = 'unavailable'", True),
        ("off = '' OR power = 0", False),
        ('"on" = true', True),
        ('"on" = 1', False),
        ("pose.x * 2 + v / 2 = 5.5", True),
        ("v / 0 = 0 AND v % 2 = 1", True),
        ("text + 1 = 6", True),
        ("host + 1 > 0 OR gone + 1 > 0", False),
    ],
)
def test_conditions(text, verdict):
    assert compile_condition(condition(text))(PAYLOAD) is verdict


def test_no_pattern_takes_long():
    assert not compile_condition(condition("host =~ /^(a+)+$/"))({"host": "a" * 10_000 + "b"})


@pytest.mark.parametrize("text", ["v", "v + 1", "abs(v) > 1", "time > 5", "v > 5s"])
def test_what_is_no_test_of_fields_is_refused(text):
    with pytest.raises(InputError, match="at line 1, char"):
        compile_condition(condition(text))


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("time > now() - 1h", DAY - HOUR + 1, None),
        ("time >= 5s AND (time >= 7s AND 9s >= time) AND time < 20s", 7 * SECOND, 9 * SECOND + 1),
        ("time = '1970-01-01T00:00:01.000000002Z'", SECOND + 2, SECOND + 3),
        ("time < '1970-01-02' + 1h", None, DAY + HOUR),
        ("time >= '1970-01-01T02:00:00.5+01:00'", HOUR + SECOND // 2, None),
    ],
)
def test_time_bounds(text, start, end):
    assert split_time(condition(text), now=DAY) == TimeRange(start, end, None)


def test_the_rest_of_the_condition_is_kept():
    found = split_time(condition("a = 1 AND time >= '1970-01-02' AND (b = 2 OR c = 3)"), 0, ZoneInfo("CET"))
    assert found == TimeRange(DAY - HOUR, None, condition("a = 1 AND (b = 2 OR c = 3)"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time > 1s OR a = 1", "cannot use OR"),
        ("time != 1s", "invalid time condition"),
        ("time > 'yesterday'", "invalid time 'yesterday' at line 1, char 30"),
        ('time > "2026-01-01"', "single quotes"),
        ("time > 99999999999999999999", "outside the years"),
    ],
)
def test_a_bad_time_range_names_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        split_time(condition(text), 0)


@pytest.mark.parametrize(
    "text", ["v = '5'", "v = 5", "v != '6'", "v =~ /^5$/", "v = '5' AND v > 4", "'5' = v OR v = 0"]
)
def test_a_device_that_is_a_number_is_also_its_text(text):
    assert compile_condition(condition(text), device_field="v")(PAYLOAD)
