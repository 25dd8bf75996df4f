"""A release's history gives the same answers before its conversion to Parquet, after kill -9 in it, and after it."""

import json
import shutil
import signal
import sqlite3
from contextlib import closing

import pytest

from tests.releases.make import HERE
from tests.support.system import System

pytestmark = pytest.mark.long

# Each child is killed at another statement of a conversion, and the next carries on from what it left.
# Polars is imported only in children, since its threads would not outlive a fork.
SCRIPT = """
import io, json, os, signal, traceback
from itertools import count
from django.db import connection
from infrastructure.times import EARLIEST, NEVER
from telemetry.history import compaction
from telemetry.history.jobs import compact_history
from telemetry.models import Topic

def answers():
    from streams.influx.results import Allowance
    from streams.influx.running import run_statement
    from streams.language.parser import parse_statements
    from telemetry.history.export import write_csv, write_envelopes

    topics, output = sorted(Topic.objects.values_list("name", flat=True)), io.BytesIO()
    write_envelopes(output, topics, EARLIEST, NEVER)
    tables = []
    for topic in topics:
        write_csv(output, topic, EARLIEST, NEVER)
        for text in ('SELECT * FROM "{}" GROUP BY *', 'SELECT count(*) FROM "{}"', 'SHOW FIELD KEYS FROM "{}"'):
            tables.append(run_statement(parse_statements(text.format(topic))[0], "", "", Allowance()))
    print(json.dumps([output.getvalue().decode(), tables]), flush=True)

def convert(fatal):
    writes = count()

    def counted(execute, sql, *rest):
        result = execute(sql, *rest)
        if sql.startswith(("DELETE", "INSERT")) and next(writes) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    compaction.PARQUET_COUNT = 1
    with connection.execute_wrapper(counted):
        while compact_history():
            pass

def in_a_child(work, *arguments):
    connection.close()
    if not (child := os.fork()):
        try:
            work(*arguments)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

ends = [in_a_child(answers)]
for fatal in (4, 5, 6, 7):  # a chunk is converted in four statements
    ends.append(in_a_child(convert, fatal))
ends += [in_a_child(answers), in_a_child(convert, -1), in_a_child(answers)]
print(ends)
"""


@pytest.mark.parametrize("release", sorted(path.parent.name for path in HERE.glob("*/home")))
def test_answers_stay_the_same(tmp_path, release):
    with System(tmp_path) as system:
        shutil.copytree(HERE / release / "home", system.home)
        system.run("migrate")

        done = system.run("shell", "--no-imports", "-c", SCRIPT)

    *answers, ends = map(json.loads, done.stdout.splitlines())
    assert ends == [0, *[-signal.SIGKILL] * 4, 0, 0, 0], done.stderr
    assert answers[0] == answers[1] == answers[2]
    assert answers[0][0].count("Kühlraum") >= 40
    with closing(sqlite3.connect(system.home / "tidegate.sqlite3")) as database:
        chunks = database.execute("SELECT format, sum(count) FROM history_chunk WHERE kind < 3 GROUP BY 1")
        assert list(chunks) == list(
            database.execute("SELECT 2, sum(count) FROM history_block WHERE parquet NOT NULL")
        )
