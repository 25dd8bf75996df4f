import pytest

from infrastructure.spreadsheet import csv_lines, safe_cell


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t1", "\r1"])
def test_text_that_would_run_as_a_formula_is_marked_as_text(text):
    assert safe_cell(text) == f"'{text}"


def test_other_values_are_left_as_they_are():
    values = [-1, -1.5, "a=b", None, True, {"a": "=1"}]
    assert list(map(safe_cell, values)) == ["-1", "-1.5", "a=b", "", "true", '{"a":"=1"}']


def test_a_row_is_quoted_if_another_separator_would_start_a_formula_in_it():
    assert csv_lines([["a", -1.5], ["a;=1+1", 2]]) == 'a,-1.5\r\n"a;=1+1","2"\r\n'
