import math
import random
import statistics

import orjson
import pytest

from streams.aggregates import AGGREGATES, aggregate


def of(function, values, argument=None):
    return aggregate(function, range(len(values)), values, argument)


def test_integer_sums_stay_exact():
    assert of("sum", [2**53, 1, 2**62]) == 2**62 + 2**53 + 1
    assert type(of("sum", [1, 2])) is int


def test_a_sum_past_64_bits_becomes_a_float():
    assert orjson.dumps(of("sum", [2**63, 2**63, 2**63])) == orjson.dumps(3.0 * 2**63)


@pytest.mark.parametrize("function", ["sum", "mean", "stddev"])
def test_a_result_past_the_range_of_floats_is_no_value(function):
    assert of(function, [1.7e308, 1.7e308, 1.0]) is None


def test_only_numbers_count_for_numeric_calls():
    values = [None, "E7", True, math.nan, math.inf, [1], 4, 8.0]
    assert [of(function, values) for function in ("mean", "min", "count", "first")] == [6, 4, 5, "E7"]


def test_one_value_has_no_deviation():
    assert of("stddev", [5]) is None


def test_a_percentile_is_the_nearest_rank():
    assert [of("percentile", [40, 10, 30, 20], percent) for percent in (1, 25, 62, 63, 100)] == [
        None,
        10,
        20,
        30,
        40,
    ]


@pytest.mark.parametrize(("function", "plain"), [("sum", math.fsum), ("stddev", statistics.stdev)])
def test_large_values_that_lie_close_together_keep_their_digits(function, plain):
    chance = random.Random(2)
    values = [1e12 + chance.random() for _ in range(1000)]
    call, summary = AGGREGATES[function], None
    for start in range(0, len(values), 7):
        summary = orjson.loads(orjson.dumps(call.summary.fold(summary, (), values[start : start + 7])))
    assert call.result(summary, None) == pytest.approx(plain(values), rel=1e-14)
