import io
import json
import re
import subprocess

import polars as pl
import pytest

from infrastructure.errors import InputError
from tests.generators.support import feldera_sql
from tests.support.system import PROGRAM
from workbench import generating
from workbench.generating import generate

RULES = """
generators:
  - key: Fleet
    kind: datagen
    topic: /fleet
    columns: {volts: DOUBLE, tags: TEXT ARRAY}
    plan: [{devices: 2, rate: 1, fields: {volts: {strategy: normal}, tags: {null_percentage: 20}}}]
  - {key: count, kind: datagen, sql: CREATE TABLE Numbers (n INT)}
"""


@pytest.fixture
def run(tmp_path, capsysbinary):
    def run(text=RULES, name="rules.yaml", **options):
        (tmp_path / name).write_text(text)
        generate(str(tmp_path / name), **options)
        return capsysbinary.readouterr().out

    return run


@pytest.mark.parametrize("format", ["jsonl", "csv", "parquet"])
def test_the_same_seed_gives_the_same_bytes_at_any_batch_size(run, monkeypatch, format):
    options = {"key": "fleet", "limit": 25, "format": format}
    whole = run(seed=7, **options)
    monkeypatch.setattr(generating, "ROWS_A_STEP", 4)
    assert run(seed=7, **options) == whole != run(seed=8, **options)
    assert run(**options) != run(**options)


def test_every_format_holds_the_same_rows(run):
    jsonl, csv, parquet = (
        run(key="fleet", seed=1, duration="10s", format=one) for one in ("jsonl", "csv", "parquet")
    )
    rows = list(map(json.loads, jsonl.splitlines()))
    assert len(rows) == 20 and rows[-1]["time"] == "2026-01-01T00:00:09+00:00"
    assert json.loads(pl.read_parquet(io.BytesIO(parquet)).write_json()) == rows
    table = pl.read_csv(csv)
    assert table["volts"].to_list() == [row["volts"] for row in rows]
    assert [cell and json.loads(cell) for cell in table["tags"]] == [row["tags"] for row in rows]


def test_a_field_that_comes_late_in_plain_payloads_gets_its_column(run, tmp_path):
    rows = [{"ts": 1700000000 + n} for n in range(200)] + [{"ts": 1700000300, "note": "late"}]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    table = pl.read_csv(run("generators: [{key: r, kind: replay, file: log.jsonl, topic: /t}]", format="csv"))
    assert table.shape == (201, 2) and table["note"][-1] == "late"


def test_a_table_is_chosen_by_its_name_in_any_case(run, shared):
    assert run(key="NUMBERS", limit=2) == b'{"n":0}\n{"n":1}\n'
    assert len(run(feldera_sql(shared), "shop.sql", key="price", duration="1m").splitlines()) == 63
    with pytest.raises(InputError, match="Choose with --key: VENDOR, PART, PRICE"):
        run(feldera_sql(shared), "shop.sql")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "Choose with --key: Fleet, count"),
        ({"key": "flet"}, 'Did you mean "Fleet"'),
        ({"key": "fleet"}, "--for 1h or --limit"),
        ({"key": "count", "duration": "1s"}, "Add --limit"),
        ({"key": "count", "limit": 1, "output": "/no/such/folder/a.csv"}, "Cannot write"),
        (
            {"text": RULES.replace("normal", "nromal")},
            r'rules.yaml:7: generator "Fleet": plan\[0\].fields.volts.strategy',
        ),
        ({"text": "\ncreate table t (a itn)", "name": "t.sql"}, r't.sql:2: "ITN" is not a SQL type'),
    ],
)
def test_a_mistake_gets_one_clear_message(run, options, words):
    with pytest.raises(InputError) as refused:
        run(**options)
    assert re.search(words, str(refused.value))


def test_a_failure_leaves_the_older_file_as_it_was(run, tmp_path, monkeypatch):
    (output := tmp_path / "out" / "rows.parquet").parent.mkdir()
    run(key="count", limit=3, output=str(output))

    def fail_later(rows):
        yield next(outputs(rows))
        raise InputError("it stopped")

    outputs = generating._Rows._outputs
    monkeypatch.setattr(generating._Rows, "_outputs", fail_later)
    with pytest.raises(InputError, match="it stopped"):
        run(key="count", limit=10**6, output=str(output))
    assert list(output.parent.iterdir()) == [output] and pl.read_parquet(output)["n"].to_list() == [0, 1, 2]


@pytest.mark.long
def test_the_command_needs_no_database_and_ends_quietly_when_its_reader_does(tmp_path, home):
    (tmp_path / "t.sql").write_text("CREATE TABLE t (n BIGINT);")
    command = [*PROGRAM, "generate", tmp_path / "t.sql", "--limit", "100000000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b'{"n":0}\n'
        process.stdout.close()
        assert b"Traceback" not in process.stderr.read()
    assert not list(home.iterdir())
