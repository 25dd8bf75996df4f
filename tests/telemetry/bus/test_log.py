"""What the embedded log needs of SQLite."""

from contextlib import closing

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
