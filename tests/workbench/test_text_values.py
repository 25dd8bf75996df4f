"""Tables and pages tell text from numbers, and charts draw a number in quotes as a number."""

import pytest

from infrastructure.value_text import value_text
from tests.workbench.backtest.conftest import backtest  # noqa: F401
from workbench.charts.signal import Signal
from workbench.pages.fields import FieldRow, worth_charting
from workbench.pages.tracks import place_in

RULES = """
triggers: [{key: any, variables: {a: /m.a, b: /m.b}, condition: a == b}]
streams: ['CREATE STREAM s INTO "/out" ON SELECT a, b FROM "/m"']
"""


@pytest.mark.parametrize(
    ("value", "text"),
    [("0", '"0"'), (0, "0"), ("", '""'), (None, "null"), ("é\ud800\n", '"é?\\n"'), ("x" * 20, '"xxxxxxxx…')],
    ids=ascii,
)
def test_a_value_as_text(value, text):
    assert value_text(value, 10) == text


def test_a_backtest_quotes_text_in_events_and_rows_and_counts_every_point(backtest):  # noqa: F811
    lines = (f'{{"device": "d", "time": {1772438400 + second}, "a": "0", "b": 0}}\n' for second in range(60))
    run = backtest(RULES, "log.jsonl", "--rows", log_jsonl="".join(lines))
    assert run.out.count('a="0" b=0') == 120
    assert ["s", "60", "60", "0"] in [line.split() for line in (run.out + run.err).splitlines()]


def test_a_chart_draws_numbers_in_quotes_as_a_line():
    signal = Signal("t", ((place * 10**9, text) for place, text in enumerate(["9.5", "unavailable", "10"])))
    assert [value for stretch in signal.stretches() for _, value in stretch] == [9.5, "unavailable", 10]


def test_a_number_in_quotes_is_charted_before_a_word():
    rows = [FieldRow("mode", ["string"], True, "idle"), FieldRow("temp", ["string"], True, "21.5")]
    assert worth_charting(rows, []) == ["temp", "mode"]


def test_a_position_in_quotes_is_on_the_map():
    place = place_in({"lat": "60.39", "lon": "5.32"}, ("lat", "lon"), 0)
    assert (place.lat, place.lon) == (60.39, 5.32)
