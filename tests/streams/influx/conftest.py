import polars as pl
import pytest

from telemetry.history.columns import scan
from telemetry.history.writing import write_history
from telemetry.line_protocol.parsing import parse_lines
from telemetry.models import Topic
from tests.streams.influx.influxd import influxd

__all__ = ["influxd"]


@pytest.fixture
def store(db):
    """Puts line protocol straight into history."""

    def write(database, lines, precision="s"):
        parsed = parse_lines(
            (lines if isinstance(lines, str) else "\n".join(lines)).encode(), database, precision
        )
        assert not parsed.bad
        for batch in parsed.batches():
            Topic.objects.get_or_create(name=batch.topic)
            batch.received = 1
            write_history([batch])

    return write


@pytest.fixture
def ask(db):
    """One statement's tables, with times in nanoseconds."""
    from streams.influx.results import Allowance
    from streams.influx.running import run_statement
    from streams.language.parser import parse_statements

    def run(text, database=""):
        [statement] = parse_statements(text)
        return run_statement(statement, database, "", Allowance())

    return run


@pytest.fixture
def small_frames(monkeypatch):
    """History comes in several frames, each with its rows in no order, as a long one does."""

    def cut(topic, fields, start, end, devices, also, newest_first):
        for frame in scan(topic, fields, start, end, devices, also, newest_first):
            place = (
                pl.col("time").rank("dense", descending=newest_first) * 3 // (pl.col("time").n_unique() + 1)
            )
            for third in range(3):
                if len(part := frame.filter(place == third)):
                    yield part.sample(fraction=1, shuffle=True, seed=third)

    monkeypatch.setattr("streams.influx.points.scan", cut)
    monkeypatch.setattr("streams.influx.calls.summaries._MERGED_AT", 0)
