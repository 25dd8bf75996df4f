"""Feldera's tutorial, and what the deterministic examples of its reference print."""

import json
from collections import Counter

import pytest

from generators.definition import Definition
from tests.generators.support import feldera_sql, rows, sent


@pytest.fixture
def tutorial(shared):
    return Definition("shop", "datagen", {"sql": feldera_sql(shared), "seed": 5})


def table(columns, **config):
    connectors = json.dumps([{"transport": {"name": "datagen", "config": config}}])
    return Definition(
        "t", "datagen", {"sql": f"CREATE TABLE t ({columns}) WITH ('connectors' = '{connectors}');"}
    )


def values(definition, duration=None):
    return [tuple(row.values()) for row in rows(definition, duration)]


@pytest.mark.parametrize(("topic", "header"), [("/vendor", "ID\tNAME\tADDRESS\n"), ("/part", "ID\tNAME\n")])
def test_the_tutorial_gives_the_tables_that_it_prints(tutorial, shared, topic, header):
    page = (shared / "reference" / "feldera-datagen.txt").read_text()
    printed = [line.split("\t") for line in page.split(header)[1].splitlines()[:3]]
    assert [list(map(str, row)) for row in values(tutorial.only(topic))] == printed


def test_price_goes_on_at_one_row_a_second_with_nine_keys(tutorial):
    messages = sent(tutorial.only("/price"), "1000s")
    assert [tuple(row.values()) for _, row in messages[:3]] == [(1, 1, 10000), (2, 0, 15000), (3, 2, 9000)]
    assert [second for second, _ in messages[3:]] == list(range(1000))
    later = [row for _, row in messages[3:]]
    assert {(row["part"], row["vendor"]) for row in later} == {(p, v) for p in (1, 2, 3) for v in (0, 1, 2)}
    assert [row["vendor"] for row in later[:4]] == [1, 0, 2, 1]
    assert all(9000 <= row["price"] < 15000 for row in later)
    assert [part for part, _ in Counter(row["part"] for row in later).most_common()] == [1, 2, 3]
    assert [one.primary_key for one in tutorial.config.tables] == [("id",), ("id",), ("part", "vendor")]


def test_a_table_alone_gives_the_rows_that_it_gives_among_the_others(tutorial):
    assert [row for row in rows(tutorial, "20s") if "price" in row] == rows(tutorial.only("/price"), "20s")


STOCKS = "symbol VARCHAR NOT NULL, price_time BIGINT NOT NULL, -- a comment\n price DECIMAL(38, 2) NOT NULL"


def test_with_no_settings_every_column_counts_up():
    assert table(STOCKS).config.floods
    assert values(table(STOCKS, plan=[{"limit": 5}])) == [(str(n), n, n) for n in range(5)]


def test_values_go_round_while_a_range_is_drawn_from():
    symbols = ["AAPL", "GOOGL", "SPY", "NVDA"]
    fields = {"symbol": {"values": symbols}, "price": {"strategy": "uniform", "range": [100, 10000]}}
    found = values(table(STOCKS, plan=[{"limit": 5, "rate": 1, "fields": fields}]))
    assert [row[:2] for row in found] == list(zip([*symbols, "AAPL"], range(5), strict=True))
    assert all(100 <= price < 10000 and price == round(price, 2) for _, _, price in found)


def test_binary_grows_and_wraps():
    fields = {"bin": {"range": [0, 5], "value": {"strategy": "uniform", "range": [128, 256]}}}
    found = [row for (row,) in values(table("bin VARBINARY NOT NULL", plan=[{"limit": 6, "fields": fields}]))]
    assert list(map(len, found)) == [0, 1, 2, 3, 4, 0]
    assert all(128 <= byte < 256 for row in found for byte in row)


def test_dates_and_times_wrap_after_the_second_row():
    fields = {
        "ts": {"range": ["2024-08-28T00:00:00Z", "2024-08-28T00:00:02Z"], "scale": 1000},
        "dt": {"range": ["2024-08-28", "2024-08-30"]},
        "t": {"range": ["00:00:05", "00:00:07"], "scale": 1000},
    }
    found = values(table("dt DATE, ts TIMESTAMP, t TIME", plan=[{"limit": 3, "rate": 1, "fields": fields}]))
    first = ("2024-08-28", "2024-08-28T00:00:00+00:00", "00:00:05")
    assert found == [first, ("2024-08-29", "2024-08-28T00:00:01+00:00", "00:00:06"), first]


def test_values_can_be_given_by_column():
    fields = {"col1": {"values": [1, 2, 3, 4]}, "COL2": {"values": list("abcd")}}
    found = values(table("col1 INT, col2 VARCHAR", plan=[{"limit": 4, "fields": fields}]))
    assert found == [(1, "a"), (2, "b"), (3, "c"), (4, "d")]


def test_the_number_of_workers_changes_nothing():
    plan = {"limit": 50, "fields": {"n": {"strategy": "uniform"}}}
    alone = table("n INT", seed=3, plan=[plan])
    many = table("n INT", seed=3, workers=8, transaction_size=10, plan=[plan | {"worker_chunk_size": 7}])
    assert values(alone) == values(many) != values(table("n INT", seed=4, plan=[plan]))


def test_two_connectors_of_a_table_run_side_by_side():
    def connector(rate, word):
        plan = {"rate": rate, "limit": 3, "fields": {"s": {"values": [word]}}}
        return {"transport": {"name": "datagen", "config": {"plan": [plan]}}}

    connectors = json.dumps([connector(1, "it's"), {"transport": {"name": "kafka"}}, connector(2, "b")])
    sql = "create table t (s text) with ('connectors' = '" + connectors.replace("'", "''") + "')"
    found = [(at, row["s"]) for at, row in sent(Definition("t", "datagen", {"sql": sql}))]
    assert found == [(0, "it's"), (0, "b"), (0.5, "b"), (1, "it's"), (1, "b"), (2, "it's")]
