"""A stream that is edited, switched off and on, or dropped and made again, and then gets a late reading."""

import time

import pytest

from infrastructure.times import DAY, NEVER
from streams import rewriting
from streams.models import Stream
from telemetry.history.replay import batches_after
from telemetry.history.retention import expire
from tests.streams.live import live  # noqa: F401
from tests.streams.test_correcting import create, rebuild

# ruff: noqa: F811

MEAN = "mean(v) AS mean, count(v) AS n FROM db..m GROUP BY time(1m), host"
MAX = MEAN.replace("mean(v) AS mean", "max(v) AS max")


def edit(select):
    stream = Stream.objects.get(name="s")
    stream.statement = f"CREATE STREAM s INTO db..out ON SELECT {select}"
    stream.save()


def make_again(select):
    Stream.objects.filter(name="s").delete()
    create(select)


def switch_off_and_on(live):
    for is_active in (False, True):
        Stream.objects.update(is_active=is_active)
        live.read_bus()


def first_row(live):
    live.write("m,host=a v=10 10", "m,host=a v=20 20", "m,host=a v=0 200")


def late_reading(live):
    live.write("m,host=a v=60 30", "m,host=a v=0 400")
    live.correct()
    return live.rows()[0][1]


def shown_to_triggers():
    return [row for _, batch in batches_after(0, ["/db/out"]) for row in batch.payloads]


@pytest.mark.parametrize("delay", ["", " DELAY 0s"])
@pytest.mark.parametrize(
    "change", [lambda live, select: make_again(select), lambda live, _: switch_off_and_on(live)]
)
def test_a_late_reading_joins_the_row_and_is_never_a_row_by_itself(live, change, delay):
    create(MEAN + delay)
    first_row(live)
    change(live, MEAN + delay)
    assert late_reading(live) == {"host": "a", "mean": 15 if delay else 30, "n": 2 if delay else 3}
    assert 60 not in [row["mean"] for row in shown_to_triggers()]


def test_a_row_whose_points_have_expired_outlasts_the_stream_that_made_it(live, monkeypatch):
    create(MEAN)
    first_row(live)
    assert expire("_db_m", NEVER)
    make_again(MEAN)
    live.write("m,host=a v=60 30", "m,host=a v=0 400")
    later = time.time_ns() + 31 * DAY
    monkeypatch.setattr(rewriting.time, "time_ns", lambda: later)
    live.correct()
    assert live.rows()[0][1] == {"host": "a", "mean": 15, "n": 2}


def test_another_devices_backlog_still_reaches_triggers(live):
    create(MEAN)
    first_row(live)
    make_again(MEAN)
    live.write("m,host=b v=7 10", "m,host=b v=0 200")
    assert shown_to_triggers()[-1] == {"host": "b", "mean": 7, "n": 1}


def test_a_new_streams_first_window_has_the_points_from_before_it(live):
    live.write("m,host=a v=10 10", "m,host=a v=20 20")
    create(MEAN)
    assert late_reading(live) == {"host": "a", "mean": 30, "n": 3}


@pytest.mark.parametrize("change", [edit, make_again])
def test_a_corrected_row_has_only_todays_columns(live, change):
    create(MEAN)
    first_row(live)
    change(MEAN.replace("mean(v) AS mean", "min(v) AS min"))
    change(MAX)
    assert late_reading(live) == {"host": "a", "max": 60, "n": 3}


def test_a_rebuild_drops_former_columns_but_not_those_of_others(live):
    create(MEAN)
    create("min(v) AS min FROM db..m GROUP BY time(1m), host", "dropped")
    first_row(live)
    live.write("out,host=a mark=1 0")
    Stream.objects.filter(name="dropped").delete()
    edit(MAX)
    rebuild("s", 0, 60)
    assert live.rows()[0][1] == {"host": "a", "max": 20, "n": 2, "min": 10, "mark": 1}


def test_a_column_that_moved_to_another_stream_is_that_ones(live):
    create(MEAN)
    first_row(live)
    edit(MAX)
    create("mean(v) AS mean FROM db..m GROUP BY time(1m), host", "other")
    assert late_reading(live) == {"host": "a", "max": 60, "mean": 30, "n": 3}


def test_a_corrected_row_replaces_the_shorter_ones_in_its_window(live):
    create(MEAN)
    live.write("m,host=a v=10 10", "m,host=a v=20 70", "m,host=a v=0 310")
    edit(MEAN.replace("1m", "5m"))
    live.write("m,host=a v=60 30", "m,host=a v=0 900")
    live.correct()
    assert [(start, row["n"]) for start, row in live.rows()] == [(0, 3), (300, 1)]


def test_a_filter_that_took_every_field_leaves_none_behind(live):
    create("* FROM db..m")
    live.write("m v=1,w=2 10")
    edit("v FROM db..m")
    rebuild("s", 0, 60)
    assert live.rows() == [(10, {"v": 1})]
