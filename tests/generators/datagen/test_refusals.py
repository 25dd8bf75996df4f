import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from generators.contract import RunContext
from generators.datagen.strategies import STRATEGIES
from generators.definition import Definition
from generators.simulation import START
from infrastructure.errors import InputError
from infrastructure.times import SECOND
from tests.generators.support import datagen, refusal, rows
from tests.support.effort import EFFORT


@pytest.mark.parametrize(
    ("sql_type", "field", "setting", "words"),
    [
        ("INT", {"strategy": "unifrom"}, "strategy", 'Did you mean "uniform"?'),
        ("INT", {"rnage": [1, 2]}, "rnage", 'Did you mean "range"?'),
        ("INT", {"range": [5, 5]}, "range", "is empty"),
        ("DATE", {"range": ["2024-02-01", "2024-01-01"]}, "range", "is empty"),
        ("DATE", {"range": ["01/02/2024", "2025-01-01"]}, "range", 'Write it as "2026-01-05"'),
        ("TINYINT", {"range": [0, 300]}, "range", "does not fit"),
        ("TEXT", {"range": [-1, 3]}, "range", "a length"),
        ("INT", {"values": [1, "two"]}, "values[1]", "not of the column's type, INT"),
        ("INT", {"values": [True]}, "values[0]", "not of the column's type"),
        ("INT", {"values": [1.5]}, "values[0]", "not of the column's type"),
        ("TEXT", {"values": [7]}, "values[0]", "Put it in quotes"),
        ("INT ARRAY", {"values": [[1, []]]}, "values[0][1]", "not of the column's type"),
        ("INT", {"values": []}, "values", "empty"),
        ("INT", {"value": 3}, "value", 'Did you mean "values"?'),
        ("INT NOT NULL", {"null_percentage": 5}, "null_percentage", "NOT NULL"),
        ("INT", {"strategy": "email"}, "strategy", "makes text"),
        ("TEXT", {"strategy": "walk"}, "strategy", "makes numbers"),
        ("INT", {"strategy": "sine"}, "strategy", 'needs a "rate"'),
        ("INT ARRAY", {"value": {"strategy": "walk"}}, "value.strategy", "cannot fill an array"),
        ("ROW(a INT)", {"fields": {"b": {}}}, "fields.b", "is not a column"),
        (
            "TEXT",
            {"strategy": "states", "transitions": {"a": {"b": 1}}},
            "transitions.a.b",
            "not one of the states",
        ),
        ("INT", {"strategy": "expression", "expression": "y + 1"}, "expression", 'uses "y"'),
        ("INT", {"strategy": "expression", "expression": "prev(x)"}, "expression", "only its own row"),
        ("TINYINT", {"strategy": "uniform", "range": [0, 100], "scale": 2}, "scale", "does not fit"),
    ],
)
def test_a_wrong_field_is_refused_with_its_path(sql_type, field, setting, words):
    message = refusal(columns={"x": sql_type}, plan=[{"limit": 1}, {"fields": {"x": field}}]).message
    assert message.startswith(f"plan[1].fields.x.{setting}: ") and words in message


FLEET = {"columns": {"volts": "DOUBLE"}, "plan": [{"devices": 2, "rate": 1}]}


@pytest.mark.parametrize(
    ("changes", "start"),
    [
        (
            {"plan": [{"fields": {"vlots": {}}}]},
            'plan[0].fields.vlots: "vlots" is not a column. Did you mean "volts"?',
        ),
        ({"columns": {"volts": "DUBLE"}}, 'columns.volts: "DUBLE" is not a SQL type. Did you mean "DOUBLE"?'),
        ({"columns": {"a": "INT" + " ARRAY" * 9}}, "columns.a: A type nests at most"),
        ({"topic": "/tidegate/events"}, "topic: Only Tidegate"),
        ({"seed": "abc"}, "seed: "),
        ({"plan": [{"rate": 0}]}, "plan[0].rate: "),
        ({"plan": [{"devices": 10**9}]}, "plan[0].devices: "),
        ({"plan": [{"devices": ["a", "a"]}]}, "plan[0].devices[1]: "),
        (
            {"plan": [{"fields": {"volts": {"strategy": "expression", "expression": "volts"}}}]},
            "plan[0].fields.volts: These expressions need each other",
        ),
        (
            {"columns": {"a": "TEXT ARRAY"}, "plan": [{"fields": {"a": {"range": [0, 10**9]}}}]},
            "plan[0].fields.a: One value could take",
        ),
        ({"faults": [{"kind": "spike", "field": "volt", "size": 1}]}, "faults[0].field: "),
        (
            {"faults": [{"kind": "drift", "field": "volts", "length": "1m"}]},
            "faults[0].size: This is missing",
        ),
        ({"faults": [{"kind": "dropout", "length": "1m", "devices": ["sim-3"]}]}, "faults[0].devices[0]: "),
        ({"faults": [{"kind": "dropout", "length": "10ms"}]}, "faults[0].length: Rows are 1s apart"),
        ({"plan": [{}], "faults": [{"kind": "dropout", "length": "1m"}]}, "plan[0].rate: "),
    ],
)
def test_a_wrong_config_is_refused_with_its_path(changes, start):
    assert refusal(**FLEET | changes).message.startswith(start)


@pytest.mark.parametrize(
    ("sql", "start"),
    [
        ("create table t (\na int\nb int)", 'sql: line 3: "b" was not expected'),
        ("create table t (a int", "sql: line 1: The end of the text"),
        ("create table t (\na itn)", 'sql: line 2: "ITN" is not a SQL type'),
        ("create table t (a int, primary key (b))", 'sql: line 1: "b" is not a column'),
        ("create table t (a int); create table T (a int)", "sql: line 1: table T: This table is given twice"),
        (
            "create table t (a int) with ('connectors' = '[\n{,}]')",
            "sql: line 2: table t: 'connectors' is not JSON",
        ),
        (
            """\ncreate table t (a int) with ('connectors' = '[{"transport": {"name": "datagen",
            "config": {"plan": [{"fields": {"a": {"range": [2, 1]}}}]}}}]')""",
            "sql: line 2: table t: plan[0].fields.a.range: ",
        ),
        ("-- nothing", "sql: This needs 1 to"),
    ],
)
def test_wrong_sql_is_refused_with_its_line(sql, start):
    with pytest.raises(InputError) as refused:
        Definition("t", "datagen", {"sql": sql})
    assert refused.value.message.startswith(start)


def test_what_sql_says_beside_its_columns_is_passed_over():
    sql = """/* a; b */ CREATE TABLE IF NOT EXISTS s."My ""T" (
        "a b" DOUBLE PRECISION DEFAULT -1.5,
        time TIMESTAMP(3) WITH TIME ZONE NOT NULL LATENESS INTERVAL '1' HOUR,
        primary_id INT UNSIGNED FOREIGN KEY REFERENCES other(id), array_n INT[],
        CONSTRAINT pk PRIMARY KEY ("A B")
    ) WITH ('connectors' = '[{"transport": {"name": "datagen", "config": {"plan": [{"limit": 1}]}}}]');
    CREATE MATERIALIZED VIEW v AS SELECT ';' FROM t; -- it's the end"""
    table = Definition("t", "datagen", {"sql": sql})
    assert (table.config.tables[0].topic, table.config.tables[0].primary_key) == ('/my "t', ("a b",))
    assert rows(table) == [{"a b": 0, "time": "1970-01-01T00:00:00+00:00", "primary_id": 0, "array_n": []}]


@pytest.mark.parametrize("inside", ["/* don't; */", '"it\'s;"', "-- don't;\n", "'create table'"])
def test_a_view_ends_at_its_own_semicolon(inside):
    sql = f"CREATE VIEW v AS SELECT {inside} x; CREATE TABLE a (x INT); -- it's\nCREATE TABLE b (x INT);"
    assert [table.name for table in Definition("t", "datagen", {"sql": sql}).config.tables] == ["a", "b"]


def test_a_view_with_no_semicolon_does_not_hide_the_next_table():
    with pytest.raises(InputError, match='line 2: "CREATE" was not expected'):
        Definition("t", "datagen", {"sql": "CREATE VIEW v AS SELECT 1\nCREATE TABLE a (x INT);"})


TYPES = "TINYINT,BIGINT,BIGINT UNSIGNED,REAL,DOUBLE,DECIMAL(4),BOOLEAN,TEXT,VARCHAR(0),VARBINARY(2),DATE,TIME"
TYPES = [
    *TYPES.split(","),
    "TIMESTAMP",
    "UUID",
    "DECIMAL(38, 30)",
    "MAP<DATE, TIME>",
    "ROW(lat INT)",
    "UUID ARRAY",
]
NUMBERS = st.sampled_from([0, 1, -1, 2, 7, 0.5, 1e-300, 1e30, -1e308, 1e308, 2**63 - 1, -(2**63), 2**64 - 1])
SCALARS = NUMBERS | st.sampled_from([True, "", "1s", "elapsed", "2024-01-01", "12:00:00", {}])
VALUES = (
    NUMBERS
    | st.lists(NUMBERS, min_size=2, max_size=2)
    | SCALARS
    | st.lists(SCALARS | st.lists(NUMBERS, max_size=2), max_size=3)
)


@st.composite
def fields(draw):
    name = draw(st.sampled_from([*list(STRATEGIES)[:10], "uniform", "increment", "words"]))
    names = st.sampled_from(["null_percentage", *STRATEGIES[name].settings])
    return {"strategy": name, **draw(st.dictionaries(names, VALUES, max_size=2))}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=80 * EFFORT, deadline=None)
@given(st.sampled_from(TYPES), fields())
def test_a_field_is_either_refused_or_makes_its_rows(sql_type, field):
    try:
        table = datagen(columns={"lat": sql_type}, plan=[{"rate": 1, "fields": {"lat": field}}])
    except InputError as mistake:
        assert mistake.path[:4] == ("plan", 0, "fields", "lat")
        return
    (output,) = table.config.runner(RunContext(START, 1), None).step(START + 5 * SECOND, 100).outputs
    made = [row["lat"] for row in output.payloads()]
    assert len(made) == 6
    assert None not in made or field.get("null_percentage") or field["strategy"] == "expression"
