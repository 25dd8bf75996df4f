import hashlib
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from generators.contract import RunContext
from generators.simulation import START
from infrastructure.times import SECOND
from tests.generators.support import datagen
from tests.support.effort import EFFORT

COLUMNS = {
    "id": ("BIGINT", {"strategy": "uniform"}),
    "rank": ("INT", {"strategy": "zipf", "null_percentage": 10}),
    "level": ("DOUBLE", {"strategy": "walk", "range": [0, 5], "noise": 0.1}),
    "wave": ("REAL", {"strategy": "sine", "period": "7s"}),
    "mode": ("TEXT", {"strategy": "states", "transitions": {"a": {"b": 0.4}, "b": {"a": 0.4}}}),
    "who": ("TEXT", {"strategy": "email"}),
    "tags": ("MAP<TEXT, INT ARRAY>", {"strategy": "uniform", "key": {"strategy": "word"}}),
    "twice": ("DOUBLE", {"strategy": "expression", "expression": "level * 2"}),
}
FIELDS = {name: field for name, (_, field) in COLUMNS.items()}
BUSY = datagen(
    columns={name: sql_type for name, (sql_type, _) in COLUMNS.items()},
    plan=[
        {"devices": 3, "rate": 3, "limit": 10, "fields": FIELDS},
        {"devices": 2, "rate": 1, "fields": FIELDS},
    ],
    faults=[
        {"kind": "stuck", "field": "level", "start": "2s", "length": "3s", "every": "5s"},
        {"kind": "stuck", "field": "wave", "start": "1s", "length": "4s"},
        {"kind": "late", "devices": 1, "start": "3s", "length": "3s", "delay": "2s"},
        {"kind": "duplicate", "start": "5s", "length": "2s"},
    ],
)
END = START + 12 * SECOND


def lines(cuts, seed=1):
    """Runs in steps of (seconds, rows), each by a new runner from the saved state of the last."""
    state, until, text = None, START, ""
    for seconds, most in [*cuts, *[(12, 1000)] * 3]:
        until = min(END, until + int(seconds * SECOND))
        runner = BUSY.config.runner(RunContext(START, seed), state)
        step = runner.step(until, most)
        text += "".join(output.rows.with_columns(due=output.due).write_ndjson() for output in step.outputs)
        state = json.loads(json.dumps(runner.state()))
    assert step.next_at > END
    return text


@settings(max_examples=3 * EFFORT, deadline=None)
@given(st.lists(st.tuples(st.floats(0, 3), st.integers(1, 20)), min_size=3, max_size=10))
def test_the_bytes_do_not_depend_on_steps_batch_sizes_or_restarts(cuts):
    assert lines(cuts) == lines([])


def test_a_seed_keeps_its_meaning_from_release_to_release():
    table = datagen(columns={"n": "BIGINT"}, plan=[{"limit": 100, "fields": {"n": {"strategy": "uniform"}}}])
    body = table.config.runner(RunContext(START, 1), None).step(START, 100).outputs[0].json()
    assert hashlib.sha256(body).hexdigest()[:16] == "2de18e3f817f2c34"


def test_another_column_leaves_the_first_as_it_was():
    def first_column(columns):
        plan = {"limit": 5, "fields": dict.fromkeys(columns, {"strategy": "uniform"})}
        table = datagen(columns=dict.fromkeys(columns, "INT"), plan=[plan])
        return table.config.runner(RunContext(START, 1), None).step(START, 5).outputs[0].rows["a"].to_list()

    assert first_column("a") == first_column("ba")
