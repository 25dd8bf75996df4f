import ipaddress
import re
import uuid
from collections import Counter

import numpy as np
import pytest

from generators.datagen.named_texts import NAMES
from tests.generators.support import column, datagen, rows

MANY = 30_000


def assert_shares(values, expected):
    """Each within four standard deviations."""
    counts = Counter(values)
    for value, share in expected.items():
        assert abs(counts[value] - share * len(values)) < 4 * (share * (1 - share) * len(values)) ** 0.5, (
            value
        )


@pytest.mark.parametrize(
    ("sql_type", "field", "expected"),
    [
        ("INT", {"range": [-1, 2]}, [-1, 0, 1, -1]),
        ("INT", {"scale": 5, "range": [10, 22]}, [10, 15, 20, 13]),
        ("BIGINT", {"scale": -2}, [0, -2, -4]),
        ("TINYINT", {"scale": 100}, [0, 100, 72]),
        ("BIGINT UNSIGNED", {"range": [2**64 - 3, 2**64 - 1]}, [2**64 - 3, 2**64 - 2, 2**64 - 3]),
        ("INT", {"values": [7, None], "range": [0, 2], "scale": 3}, [7, None, 7]),
        ("DOUBLE", {"scale": 0.5}, [0, 0.5, 1]),
        ("DECIMAL(5, 1)", {"scale": 0.1, "range": [0, 0.3]}, [0, 0.1, 0.2, 0]),
        ("REAL", {"range": [1.5, 3]}, [1.5, 2.5, 2]),
        ("BOOLEAN", {}, [False, True, False]),
        ("VARCHAR", {"scale": 10}, ["0", "10", "20"]),
        ("VARCHAR(1)", {"scale": 6}, ["0", "6", "2"]),
        ("VARCHAR", {"range": [3, 5]}, ["000", "001"]),
        ("DATE", {"range": [365, 400], "scale": 31}, ["1971-01-01", "1971-02-01"]),
        ("TIME", {}, ["00:00:00", "00:00:00.001"]),
        (
            "TIMESTAMP",
            {"values": ["2024-01-01T02:00:00+02:00", 1000]},
            ["2024-01-01T00:00:00+00:00", "1970-01-01T00:00:01+00:00"],
        ),
        ("UUID", {}, [str(uuid.UUID(int=0)), str(uuid.UUID(int=1))]),
        ("INT ARRAY", {}, [[], [0], [0, 1]]),
        ("INT ARRAY ARRAY", {"range": [2, 4]}, [[[], [0]], [[], [0], [0, 1]]]),
        ("ARRAY<DATE>", {"values": [["2024-01-01"], []]}, [["2024-01-01"], []]),
        ("MAP<INT, BOOLEAN>", {"key": {"range": [5, 9]}}, [{}, {"5": False}, {"5": False, "6": True}]),
        ("MAP<VARCHAR, INT>", {"values": [{"a": 1}, {}]}, [{"a": 1}, {}]),
        (
            "ROW(a INT, b TEXT)",
            {"fields": {"B": {"values": ["x"]}}},
            [{"a": 0, "b": "x"}, {"a": 1, "b": "x"}],
        ),
        ("ROW(a INT, b TEXT)", {"values": [{"a": 4}, None]}, [{"a": 4, "b": None}, None]),
        ("ROW(a INT) ARRAY", {}, [[], [{"a": 0}]]),
    ],
)
def test_increment_counts_in_each_type(sql_type, field, expected):
    assert column(sql_type, len(expected), **field) == expected


@pytest.mark.parametrize(
    ("sql_type", "field", "expected"),
    [
        ("INT", {"range": [-2, 2]}, [-2, -1, 0, 1]),
        ("INT", {"range": [1, 4], "scale": -10}, [-10, -20, -30]),
        ("DECIMAL(3, 1)", {"range": [0.1, 0.4]}, [0.1, 0.2, 0.3]),
        ("VARCHAR", {"values": ["a", "b", "c"]}, ["a", "b", "c"]),
        ("BOOLEAN", {}, [False, True]),
        ("DATE", {"range": ["2024-02-28", "2024-03-01"]}, ["2024-02-28", "2024-02-29"]),
    ],
)
def test_uniform_gives_each_value_the_same_chance(sql_type, field, expected):
    values = column(sql_type, MANY, strategy="uniform", **field)
    assert set(values) == set(expected)
    assert_shares(values, dict.fromkeys(expected, 1 / len(expected)))


@pytest.mark.parametrize(
    ("sql_type", "largest"), [("TINYINT", 128), ("BIGINT", 2**63), ("REAL", 3.41e38), ("DOUBLE", 1.797e308)]
)
def test_uniform_with_no_range_covers_the_type(sql_type, largest):
    quarters = [int(value / largest * 2 // 1) for value in column(sql_type, 5000, strategy="uniform")]
    assert_shares(quarters, dict.fromkeys([-2, -1, 0, 1], 0.25))


def test_columns_and_neighbouring_rows_are_independent():
    fields = dict.fromkeys("ab", {"strategy": "uniform", "range": [0, 1]})
    found = rows(datagen(columns=dict.fromkeys("ab", "DOUBLE"), plan=[{"limit": MANY, "fields": fields}]))
    a, b = np.array([list(row.values()) for row in found]).T
    assert abs(np.corrcoef(a, b)[0, 1]) < 0.025
    assert abs(np.corrcoef(a[1:], a[:-1])[0, 1]) < 0.025


@pytest.mark.parametrize("exponent", [0, 0.5, 1, 2])
@pytest.mark.parametrize("count", [4, 1_000_000])
def test_zipf_follows_its_law_in_the_head_and_the_tail(count, exponent):
    values = np.array(column("INT", MANY, strategy="zipf", range=[10, 10 + count], e=exponent)) - 10
    weights = np.arange(1.0, count + 1) ** -exponent
    assert values.min() >= 0 and values.max() < count
    for edge in (1, 2, 3, 5000, 100_000):
        assert (values < edge).mean() == pytest.approx(weights[:edge].sum() / weights.sum(), abs=0.012)


@pytest.mark.parametrize("sql_type", ["INT", "TEXT ARRAY", "ROW(a INT)", "MAP<INT, INT>"])
def test_null_percentage_is_the_share_of_nulls(sql_type):
    assert_shares([value is None for value in column(sql_type, 5000, null_percentage=20)], {True: 0.2})


def test_random_texts_and_arrays_take_their_length_from_the_range():
    texts = column("VARCHAR", 3000, strategy="uniform", range=[2, 5])
    assert_shares(list(map(len, texts)), dict.fromkeys([2, 3, 4], 1 / 3))
    assert all(map(str.isalnum, texts)) and len(set(texts)) > 2700
    arrays = column("INT ARRAY", 3000, strategy="zipf", range=[1, 3], value={"strategy": "uniform"})
    assert_shares(list(map(len, arrays)), {1: 2 / 3, 2: 1 / 3})
    assert len({value for array in arrays for value in array}) == sum(map(len, arrays))


def test_random_uuids_are_of_version_4():
    values = column("UUID", 500, strategy="uniform")
    assert len(set(values)) == 500 and {uuid.UUID(value).version for value in values} == {4}


def test_every_named_strategy_gives_varied_text():
    fields = {name: {"strategy": name} for name in NAMES}
    found = rows(datagen(columns=dict.fromkeys(NAMES, "VARCHAR"), plan=[{"limit": 40, "fields": fields}]))
    assert len(NAMES) == 63
    for name in NAMES:
        values = {row[name] for row in found}
        assert len(values) > 1 and all(value and "{" not in value for value in values), name


def digits(text):
    return [10 if digit == "X" else int(digit) for digit in text]


@pytest.mark.parametrize(
    ("strategy", "is_valid"),
    [
        ("email", lambda text: re.fullmatch(r"[a-z0-9._]+@example\.(com|org|net)", text)),
        ("ip", ipaddress.ip_address),
        ("mac_address", lambda text: re.fullmatch(r"([0-9a-f]{2}:){5}[0-9a-f]{2}", text)),
        ("latitude", lambda text: abs(float(text)) <= 90),
        ("sentence", lambda text: re.fullmatch(r"[A-Z][a-z]*( [a-z]+)+\.", text)),
        (
            "isbn10",
            lambda text: len(text) == 10 and sum((10 - i) * d for i, d in enumerate(digits(text))) % 11 == 0,
        ),
        (
            "isbn13",
            lambda text: len(text) == 13 and (sum(digits(text)[::2]) + 3 * sum(digits(text)[1::2])) % 10 == 0,
        ),
        (
            "credit_card_number",
            lambda text: (
                (sum(digits(text)[1::2]) + sum(sum(divmod(2 * d, 10)) for d in digits(text)[::2])) % 10 == 0
            ),
        ),
    ],
)
def test_named_texts_are_well_formed(strategy, is_valid):
    assert all(map(is_valid, column("VARCHAR", 300, strategy=strategy)))


def test_the_range_of_words_counts_words_and_a_column_cuts_what_is_too_long():
    assert {len(text.split()) for text in column("TEXT", 200, strategy="words", range=[0, 3])} == {0, 1, 2}
    assert max(map(len, column("VARCHAR(6)", 50, strategy="name"))) == 6
