import random
from zoneinfo import ZoneInfo

import pytest

from infrastructure.errors import InputError
from infrastructure.times import DAY, MINUTE, NEVER, parse_time, to_datetime, to_iso
from telemetry.schedules import ScheduleTimes
from tests.support.effort import EFFORT

DAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]


def borders(times, start, count, zone="UTC"):
    schedule, found = ScheduleTimes("s", zone, tuple(times)), [parse_time(start)]
    for _ in range(count):
        found.append(schedule.next_border(found[-1]))
    return [f"{'+' if schedule.contains(one) else '-'}{to_iso(one)[5:16]}" for one in found[1:]]


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (["Sun 22:00-02:00"], ["-01-05T02:00", "+01-11T22:00", "-01-12T02:00"]),
        (["Fri 17:00-Mon 08:00"], ["-01-05T08:00", "+01-09T17:00", "-01-12T08:00"]),
        (["Sat,Sun", "Mon"], ["-01-06T00:00", "+01-10T00:00", "-01-13T00:00"]),
        (["Sat-Mon"], ["-01-06T00:00", "+01-10T00:00", "-01-13T00:00"]),
        (["8:00-12:00, 13:00-24:00"], ["+01-05T08:00", "-01-05T12:00", "+01-05T13:00", "-01-06T00:00"]),
        ([" monday \u2013 FRIDAY  08.00 to 17.00"], ["+01-05T08:00", "-01-05T17:00", "+01-06T08:00"]),
        (["Tue 06:00-06:00"], ["+01-06T06:00", "-01-07T06:00"]),
    ],
)
def test_spellings(times, expected):
    assert borders(times, "2026-01-05T00:00Z", len(expected)) == expected


def test_the_whole_week_has_no_border():
    schedule = ScheduleTimes("s", "Europe/Oslo", ("Mon-Fri", "Fri 12:00-Mon 01:00"))
    assert (schedule.contains(0), schedule.next_border(0)) == (True, NEVER)


def test_a_skipped_time_is_reached_by_the_jump_and_a_repeated_one_only_once():
    def oslo(time, start, count):
        return borders([time], start, count, "Europe/Oslo")

    assert oslo("Sun 02:30-04:00", "2026-03-28", 2) == ["+03-29T01:00", "-03-29T02:00"]
    assert oslo("Sun 02:10-02:30", "2026-03-28", 1) == ["+04-05T00:10"]
    assert oslo("Sun 02:10-02:30", "2026-10-24", 3) == ["+10-25T00:10", "-10-25T00:30", "+11-01T01:10"]
    assert oslo("Sun 02:30-04:00", "2026-10-24", 2) == ["+10-25T00:30", "-10-25T03:00"]


@pytest.mark.parametrize(
    ("zone", "times", "said"),
    [
        ("Europe/Olso", ["Mon"], 'Did you mean "Europe/Oslo"'),
        ("", ["Mon"], "not a time zone"),
        ("UTC", [], "between 1 and 100"),
        ("UTC", ["Mon"] * 101, "between 1 and 100"),
        ("UTC", ["Mon," * 100], "at most 200"),
        ("UTC", [8], "is text"),
        ("UTC", [""], "not a time of the week"),
        ("UTC", ["Mon 8-17"], "not a time of the week"),
        ("UTC", ["Mon-"], "not a day"),
        ("UTC", ["Wensday"], 'Did you mean "Wednesday"'),
        ("UTC", ["Mon 08:00-24:30"], "not a time of day"),
    ],
)
def test_mistakes(zone, times, said):
    with pytest.raises(InputError, match=said):
        ScheduleTimes("s", zone, tuple(times))


@pytest.mark.parametrize(
    ("zone", "change"),
    [
        ("Europe/Oslo", "2026-03-29"),
        ("Europe/Oslo", "2026-10-25"),
        ("America/Santiago", "2026-04-05"),  # at midnight
        ("America/Santiago", "2026-09-06"),
        ("Australia/Lord_Howe", "2026-04-05"),  # by half an hour
        ("Pacific/Apia", "2011-12-30"),  # a whole day is skipped
    ],
)
def test_it_equals_watching_the_furthest_that_the_clock_has_come(zone, change):
    moments = range(parse_time(change) - 2 * DAY, parse_time(change) + 2 * DAY, 15 * MINUTE)
    clock, furthest = (
        [to_datetime(one).astimezone(ZoneInfo(zone)).replace(tzinfo=None) for one in moments],
        [],
    )
    for shown in clock:
        furthest.append(max([shown, *furthest[-1:]]))
    quarters = [one.weekday() * 96 + one.hour * 4 + one.minute // 15 for one in furthest]
    for seed in range(15 * EFFORT):
        rng, times, inside = random.Random(seed), [], set()
        for _ in range(rng.randint(1, 5)):
            day, start, length = (
                rng.choice([0, 3, 4, 5, 6, 6]),
                rng.randrange(-8, 16) % 96,
                rng.choice([1, 3, 50]),
            )
            hours = "-".join(f"{one // 4 % 24}:{one % 4 * 15:02}" for one in (start, start + length))
            times.append(f"{DAYS[day]} {hours}")
            inside |= {(day * 96 + start + step) % (7 * 96) for step in range(length)}
        schedule, expected = ScheduleTimes("s", zone, tuple(times)), [one in inside for one in quarters]
        changes = [moments[at] for at in range(1, len(moments)) if expected[at] != expected[at - 1]]
        for moment, is_inside in zip(moments, expected, strict=True):
            within = moment + rng.choice([0, 15 * MINUTE - 1])
            assert schedule.contains(within) == is_inside, (times, to_iso(within))
            border = schedule.next_border(within)
            assert min(border, moments[-1] + 1) == next(
                (one for one in changes if one > moment), moments[-1] + 1
            )
