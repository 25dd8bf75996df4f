"""What the embedded log needs of SQLite."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

from telemetry.bus.contract import Entry
from telemetry.bus.log import LogBus


def test_a_new_log_syncs_every_commit_and_can_shrink(tmp_path):
    with closing(LogBus(tmp_path / "log")) as log, closing(log.connect()) as file:
        pragmas = ["journal_mode", "synchronous", "auto_vacuum", "page_size"]
        assert [file.execute(f"PRAGMA {name}").fetchone()[0] for name in pragmas] == ["wal", 2, 2, 16384]


def test_opening_a_log_writes_nothing(tmp_path):
    with closing(LogBus(tmp_path / "log")) as log:
        before = (tmp_path / "log-wal").stat().st_size
        log.reader({}).close()
        LogBus(tmp_path / "log").close()
        assert (tmp_path / "log-wal").stat().st_size == before


def test_it_has_not_caught_up_while_an_earlier_entry_is_being_written(tmp_path):
    committing, go_on = Event(), Event()

    def slow_disk(statement):
        if statement == "COMMIT":
            committing.set()
            go_on.wait(30)

    with (
        closing(LogBus(tmp_path / "log")) as log,
        closing(log.reader({})) as reader,
        ThreadPoolExecutor() as pool,
    ):
        log._connection.set_trace_callback(slow_disk)
        written = pool.submit(log.publish, [Entry("/m", b"{}")])
        assert committing.wait(30)
        during = reader.read(0)
        go_on.set()
        written.result()
        after = reader.read(0)

    [arrival] = after.arrivals
    assert (during.caught_up_at or 0) <= arrival.received <= after.caught_up_at
