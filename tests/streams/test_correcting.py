import time
from io import StringIO

import pytest
from django.core.management import call_command

from data_collection.models import Event
from infrastructure.errors import InputError
from infrastructure.times import DAY, NEVER
from streams import rewriting
from streams.correcting import correct
from streams.factories import StreamFactory
from streams.models import OwedCorrection, Stream
from streams.windows import open_groups
from telemetry.bus.intake import publish
from telemetry.history.retention import expire
from tests.streams.live import live  # noqa: F401
from workbench.rules.applying import apply_rules
from workbench.rules.reader import read_rules
from workbench.rules.yaml_reader import parse_yaml

# ruff: noqa: F811

SUM = "sum(v) AS v FROM db..m GROUP BY time(1m)"
HOURS = "sum(v) AS v FROM db..out GROUP BY time(1h) DELAY 0s"


def create(select, name="s", target="out"):
    return StreamFactory(statement=f"CREATE STREAM {name} INTO db..{target} ON SELECT {select}")


def rebuild(name, start, end):
    said = StringIO()
    call_command("rebuild", name, "--from", str(start), "--to", str(end), stderr=said)
    return said.getvalue()


def test_a_late_point_corrects_its_row_and_fires_no_trigger(live):
    create(f"{SUM}, host")
    rules = "triggers: [{key: high, variables: {v: /db/out.v}, condition: v > 5}]"
    apply_rules(read_rules(parse_yaml(rules, "rules.yaml")))
    live.write("m,host=a v=1 10", "m,host=b v=9 10", "m,host=a v=0 200", "m,host=b v=0 200")
    live.write("m,host=a v=6 20", "m,host=a v=4 70")
    live.correct()
    live.read_bus()
    assert sorted(live.rows(), key=str) == [
        (0, {"host": "a", "v": 7}),
        (0, {"host": "b", "v": 9}),
        (60, {"host": "a", "v": 4}),
    ]
    assert [event.device for event in Event.objects.all()] == ["host=b"]
    counts = Stream.objects.values_list("points", "rows", "late_points", "corrected_rows", "open_windows")
    assert counts.get() == (6, 2, 2, 2, 2)


def test_a_late_json_message_corrects_its_devices_row(live):
    create(f"{SUM}, *")
    day = 1_700_000_040
    publish(
        "/db/m", [{"device": "r1", "ts": day + second, "v": v} for second, v in ((1, 1), (200, 0), (1, 2))]
    )
    live.read_bus()
    live.correct()
    assert live.rows() == [(day, {"device": "r1", "v": 3})]


def test_a_retry_after_the_window_closed_changes_nothing(live):
    create(SUM)
    for _ in range(2):
        live.write("m v=1 10", "m v=2 20", "m v=0 200")
    live.correct()
    assert (live.rows(), Stream.objects.get().corrected_rows) == ([(0, {"v": 3})], 0)


def test_a_row_goes_when_its_only_point_no_longer_meets_the_condition(live):
    create("sum(v) FROM db..m WHERE v > 0 GROUP BY time(1m)")
    live.write("m v=1 10", "m v=1 200", "m v=-1 10")
    live.correct()
    assert live.rows() == []


def test_a_correction_goes_down_a_chain(live):
    create(SUM)
    create(HOURS, "hours", "hours")
    live.write("m v=1 10", "m v=2 70", "m v=0 4000", "m v=0 5000")
    assert live.rows("/db/hours") == [(0, {"v": 3})]
    live.write("m v=4 20")
    live.correct()
    assert live.rows("/db/hours") == [(0, {"v": 7})]


def test_under_delay_a_correction_leaves_late_points_out(live, monkeypatch):
    monkeypatch.setattr(open_groups, "RECENT_POINTS", 0)
    create(f"{SUM} DELAY 0s")
    live.write(*(f"m v=1 {second}" for second in range(40)), "m v=100 3", "m v=0 60")
    live.write("m v=1000 4")
    live.correct()
    assert live.rows() == [(0, {"v": 139})]


def test_changing_a_statement_in_the_middle_of_a_window_loses_no_point(live):
    stream = create(f"{SUM}, host DELAY 0s")
    live.write("m,host=a v=1 10", "m,host=b v=8 10")
    stream.statement = stream.statement.replace("AS v", "AS v, count(v) AS n")
    stream.save()
    live.write("m,host=a v=2 20", "m,host=a v=0 200", "m,host=b v=0 200")
    live.correct()
    assert [row for _, row in live.rows()] == [{"host": "a", "v": 3, "n": 2}, {"host": "b", "v": 8, "n": 1}]


def test_the_window_in_which_a_stream_is_switched_on_again_is_whole(live):
    create(SUM)
    for is_active, line in ((True, "m v=1 10"), (False, "m v=2 20"), (True, "m v=4 30")):
        Stream.objects.update(is_active=is_active)
        live.write(line)
    live.write("m v=0 200")
    live.correct()
    assert live.rows() == [(0, {"v": 7})]


def test_a_row_whose_points_have_expired_is_not_replaced(live, monkeypatch):
    create(SUM)
    live.write("m v=1 10", "m v=2 20", "m v=0 200")
    assert expire("_db_m", NEVER)
    live.write("m v=4 30")
    later = time.time_ns() + 31 * DAY
    monkeypatch.setattr(rewriting.time, "time_ns", lambda: later)
    live.correct()
    assert "expired: 1" in rebuild("s", 0, 60)
    assert live.rows() == [(0, {"v": 3})]
    assert "expired" in Stream.objects.get().last_error


def test_corrections_wait_while_another_process_has_the_stream(live):
    stream = create(SUM)
    live.write("m v=1 10", "m v=0 200", "m v=2 20")
    with rewriting.Rewriter(Stream.objects.get()).lease:
        correct(str(stream.pk))
        assert (live.rows(), OwedCorrection.objects.count()) == ([(0, {"v": 1})], 1)
    live.correct()
    assert live.rows() == [(0, {"v": 3})]


def test_a_rebuild_fills_a_new_stream_and_its_readers(live):
    live.write("m v=1 10", "m v=2 70", "m v=4 130")
    create(SUM)
    create(HOURS, "hours", "hours")
    assert rebuild("s", 30, 61) == "s: Rows changed: 2.\nhours: Rows changed: 1.\n"
    assert (live.rows(), live.rows("/db/hours")) == ([(0, {"v": 1}), (60, {"v": 2})], [(0, {"v": 3})])
    assert rebuild("s", 30, 61).startswith("s: Rows changed: 0.")


def test_a_rebuild_takes_in_late_points(live):
    create(f"{SUM} DELAY 0s")
    live.write("m v=1 10", "m v=0 60", "m v=2 20")
    rebuild("s", 0, 60)
    assert live.rows() == [(0, {"v": 3})]


def test_a_rebuild_removes_what_a_filter_no_longer_passes_but_not_what_others_wrote(live):
    create("v FROM db..m WHERE v > 0")
    live.write("m v=1 10", "m v=2 20", "m v=-1 10", "out v=7 15")
    rebuild("s", 0, 60)
    assert live.rows() == [(15, {"v": 7}), (20, {"v": 2})]


def test_a_filters_json_messages_of_one_time_are_all_kept_and_can_be_rebuilt(live):
    stream = create("v FROM db..m WHERE v > 1")
    publish("/db/m", [{"device": "r1", "ts": 1_700_000_000, "v": v} for v in (1, 2, 2, 3)])
    live.read_bus()
    assert [row["v"] for _, row in live.rows()] == [2, 2, 3]
    assert rebuild("s", 0, 1_700_000_001) == "s: Rows changed: 0.\n"
    stream.statement = stream.statement.replace("v > 1", "v < 3")
    stream.save()
    rebuild("s", 0, 1_700_000_001)
    assert [row["v"] for _, row in live.rows()] == [1, 2, 2]


def test_a_rebuild_leaves_another_streams_rows_in_a_shared_target(live):
    for host in "ab":
        create(f"sum(v) AS v FROM db..m WHERE host = '{host}' GROUP BY time(1m), host", host)
    live.write(*(f"m,host={host} v=1 {second}" for second in (10, 200) for host in "ab"))
    rebuild("a", 0, 60)
    assert len(live.rows()) == 2


def test_a_rebuild_leaves_windows_that_have_not_closed(live):
    now = int(time.time())
    live.write(f"m v=1 {now}")
    create(SUM)
    assert "have not closed yet" in rebuild("s", now - 600, now + 600)
    assert live.rows() == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("minuts", 0, 1), 'Did you mean "minutes"'),
        (("minutes", 5, 5), "before"),
        (("minutes", "x", 5), "not a time"),
    ],
)
def test_a_rebuilds_mistakes_are_named(db, arguments, message):
    create(SUM, "minutes")
    with pytest.raises(InputError, match=message):
        rebuild(*arguments)


def test_odd_values_and_times_stop_no_commit(live):
    create("sum(v), stddev(v), median(v), first(v), last(v), spread(v) FROM db..m GROUP BY time(5200w), k")
    values = [2**64 - 1, 2**64 - 1, -(2**63), 1.7e308, -1.7e308, "\0", {"a": [1]}, None, True]
    times = ["2020-01-01", "1678-01-01", "2262-01-01", "1900-01-01", "2020-01-01"]
    for ts in times:
        publish("/db/m", [{"ts": ts, "k": key, "v": v} for key in ("\0", [1], "x" * 3000) for v in values])
        live.read_bus()
        live.cacher.stop()
        assert live.cacher.start()
    live.correct()
    rebuild("s", "1678-01-01", "2262-01-01")
    assert {row["k"] for _, row in live.rows()} == {"\0", "[1]"}
    assert Stream.objects.get().over_limit == len(times) * len(values)
