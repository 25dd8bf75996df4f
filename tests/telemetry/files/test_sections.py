"""Several tables in a file, rows of units, and rows that do not fit their header."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from telemetry.files import table
from tests.telemetry.files.support import payloads, recording, rows_of

A, B = "2026-01-25T10:00:00Z", "2026-01-25T10:01:00Z"


def outcome(content, **options):
    with recording(content, **options) as files:
        return [row for _, row in rows_of(files.batches())], files.problems


@pytest.mark.parametrize(
    "second",
    [
        f"time,volts,amps\n{B},12,3\n",
        f"\ntime,amps,volts\n{B},3,12\n",
        f"AMPS,Time,Volts\n3,{B},12\n",
        f"# run 2\ntime,amps,volts\nUTC,A,V\n{B},3,12\n",
        f"\ufefftime,amps,volts\n{B},3,12\n",
    ],
)
def test_each_table_is_read_by_its_own_header(second):
    assert outcome(f"time,volts,amps\n{A},11,2\n{second}") == (
        [{"time": A, "volts": 11, "amps": 2}, {"time": B, "volts": 12, "amps": 3}],
        [],
    )


def test_a_table_is_not_lost_because_a_later_one_has_the_wanted_column():
    content = f"time,volts\n{A},11\ntime,amps,rpm\n{B},3,900\n"
    assert outcome(content, fields=["amps", "rpm"]) == (
        [{"time": A, "volts": 11}, {"time": B, "amps": 3, "rpm": 900}],
        [],
    )


@settings(derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.permutations(["time", "a", "b"]), st.integers(1, 9), st.booleans()),
        min_size=1,
        max_size=4,
    ),
    st.sampled_from([3, 9, 20_000]),
)
def test_tables_give_the_same_rows_wherever_blocks_end(tables, cells_per_block):
    lines, expected = [], []
    for header, count, gap in tables:
        lines += [""] * gap + [",".join(header)]
        for number in range(len(expected), len(expected) + count):
            expected.append({"time": 1769335200 + number, "a": number, "b": -number})
            lines.append(",".join(str(expected[-1][name]) for name in header))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table, "CELLS_PER_BLOCK", cells_per_block)
        assert outcome("\n".join(lines)) == (expected, [])


@pytest.mark.parametrize("units", ["TS,Volts,Deg C\n,Min,Avg", "[UTC],[V],[°C]", "yyyy-mm-dd,V,-"])
def test_rows_of_units_are_skipped_without_complaint(units):
    assert outcome(f"time,volts,temp\n{units}\n{A},11,2\n", fields=["volts"]) == (
        [{"time": A, "volts": 11, "temp": 2}],
        [],
    )


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (f"time,site,volts\nsoon,Oslo,n/a\n{B},Oslo,12\n", 2),
        (f"{A},Oslo,11\ntime,site,volts\n{B},Oslo,12\n", 1),
        (f"Zeit,A\n{A},11\ntime,site,volts\n{B},Oslo,12\n", 2),
        (f"time,site,volts\n{A},Bergen, Norway,11\n{B},Oslo,12\n", 2),
        (f"time,site,volts\n{A},Bergen, Norway,\n{B},Oslo,12\n", 2),
        (f"time,site,volts,\n{A},Bergen, Norway,11\n{B},Oslo,12\n", 2),
        (f"time,site,volts,\n{A},Oslo,11,5,\n{B},Oslo,12,\n", 2),
    ],
)
def test_a_row_that_could_be_data_is_counted_with_its_line_and_never_shifted(content, line):
    rows, (problem,) = outcome(content)
    assert rows == [{"time": B, "site": "Oslo", "volts": 12}]
    assert problem.startswith(f"log.csv:{line}: ")


def test_a_separator_at_the_end_of_every_row_is_no_cell():
    assert outcome(f"time,v\n{A},1,\n{B},2,\n") == ([{"time": A, "v": 1}, {"time": B, "v": 2}], [])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["13.5 °C", "-2 °C", "unavailable"], [13.5, -2, "unavailable"]),
        (["45%", "n/a", "46%"], [45, None, 46]),
        (["12,5 V", "1.200,0 V"], [12.5, 1200]),
        (["12V", "24V"], [12, 24]),
        (["3.5 furlongs", "4 furlongs"], [3.5, 4]),
        (["900 mV", "1.2 V"], ["900 mV", "1.2 V"]),
        (["4G", "5G"], ["4G", "5G"]),
        (["2A", "3A"], ["2A", "3A"]),
        (["2 North", "3 North"], ["2 North", "3 North"]),
    ],
)
def test_a_column_whose_cells_end_in_one_unit_holds_numbers(cells, expected):
    assert [row["v"] for row in payloads("time;v\n" + "".join(f"{A};{cell}\n" for cell in cells))] == expected


def test_a_version_stays_text_and_a_formulas_error_is_null():
    assert payloads(f"time,Firmware,v\n{A},1.10,#DIV/0!\n{B},1.1,2.10\n") == [
        {"time": A, "Firmware": "1.10", "v": None},
        {"time": B, "Firmware": "1.1", "v": 2.1},
    ]
