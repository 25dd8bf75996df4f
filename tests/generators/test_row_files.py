import csv
import io

import pytest

from generators.contract import Output
from generators.row_files import write_csv, write_parquet
from infrastructure.errors import InputError


def written(write, values):
    file = io.BytesIO()
    write((Output("/t", [{"n": n, "v": value}], [0]) for n, value in enumerate(values)), file)
    return file.getvalue()


def test_a_csv_column_holds_each_value_as_it_was_sent():
    values = [2**60 + 1, 0.5, True, None, "a, b", {"x": 1}, {"y": [1, "z"]}]
    table = csv.DictReader(io.StringIO(written(write_csv, values).decode()))
    expected = ["1152921504606846977", "0.5", "true", "", "a, b", '{"x":1}', '{"y":[1,"z"]}']
    assert [row["v"] for row in table] == expected


@pytest.mark.parametrize("values", [[1, True], [1, {"x": 1}], [[1], 2], [{}]])
def test_values_that_no_parquet_column_holds_are_refused(values):
    with pytest.raises(InputError, match="Use --format jsonl or csv"):
        written(write_parquet, values)
