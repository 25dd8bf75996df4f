import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from infrastructure.errors import InputError
from telemetry.files.cells import ColumnStyle
from telemetry.files.table import read_table
from tests.support.effort import EFFORT

CLEAN = [{"name": "007", "limit": 4.5, "site": "Oslo"}, {"name": "1.10", "limit": -1200.25}]

CELLS = st.text("0123456789.-+eE,", max_size=6) | st.integers().map(str) | st.datetimes().map(str)


def table(content, **options):
    source = io.BytesIO(content if isinstance(content, bytes) else content.encode())
    return read_table(source, "devices.csv", **options)


def values(content, **options):
    return [row.values for row in table(content, **options)]


def refusal(content, **options):
    with pytest.raises(InputError) as caught:
        table(content, **options)
    return str(caught.value)


@pytest.mark.parametrize(
    "content",
    [
        "name,limit,site\n007,4.5,Oslo\n1.10,-1200.25,\n",
        "\ufeffName;limit;site\r\n007;4,5;Oslo\r\n1.10;-1.200,25;\r\n",
        "NAME\tlimit\tsite\r007\t4.5\tOslo\r1.10\t\u22121200.25",
        "name | limit | site\n007 | 4.5 | Oslo\n1.10 | -1\u00a0200.25 |\n",
        "name  limit  site\n007   4.5    Oslo\n1.10  -1200.25\n",
        'Our fleet,,\n,,\n# Exported: 2026-01-05\nname, limit, site,\n\n"007", 4.5, "Oslo",\n  \n'
        '1.10,"-1,200.25",,\n,,,\n',
        "sep=;\nname;limit;site\n007;4.5E+00;Oslo\n1.10;-1200.25;\n",
        "```csv\nname,limit,site\n007,4.5,Oslo\n1.10,-1200.25,\n```\n",
        "# name,limit,site\n007,4.5,Oslo\n# checked\n1.10,-1200.25\n",
        '"name","limit","site"\n"1","007",4.5,"Oslo"\n"2","1.10",-1200.25,\n',
        '"","name","limit","site"\n"1","007",4.5,"Oslo"\n"2","1.10",-1200.25,\n',
        gzip.compress(b"name,limit,site\n007,4.5,Oslo\n1.10,-1200.25,\n", mtime=0),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(content):
    assert values(content, text=["name"]) == CLEAN


def test_one_column_keeps_its_spaces():
    assert values("```\nname\ntruck 7\ntruck 8\n```", text=["name"]) == [
        {"name": "truck 7"},
        {"name": "truck 8"},
    ]


def test_an_odd_cell_leaves_the_numbers_around_it_alone():
    cells = ["1", "n/a", "2.5", "-", "about 3", "NaN", "007", "TRUE"]
    found = [row["v"] for row in values("v,w\n" + "".join(f"{cell},x\n" for cell in cells))]
    assert found == [1, None, 2.5, None, "about 3", None, "007", True]


def test_words_for_nothing_stay_text_among_words():
    assert values("region,n\nEU,1\nNA,2\nnone,3\n")[1:] == [
        {"region": "NA", "n": 2},
        {"region": "none", "n": 3},
    ]


def test_other_cells_settle_a_thousands_separator():
    assert values("a;b\n1.234;0,5\n")[0] == {"a": 1234, "b": 0.5}
    assert values('a,b\n"1,234",0.5\n')[0] == {"a": 1234, "b": 0.5}
    assert values("a;b\n1,234;5\n")[0] == {"a": 1.234, "b": 5}


@pytest.mark.parametrize("content", ["a;b\n987;x\n1.234;x\n", 'a,b\n987,x\n"1,234",x\n'])
def test_a_number_that_could_be_either_is_refused(content):
    assert refusal(content).startswith('devices.csv:3: In "a", "1')


def test_a_row_knows_its_line_after_a_cell_with_line_breaks():
    rows = table('Title\n\nname,note\na,"two\nlines"\n\nb,x\n', text=["name"])
    assert [row.place for row in rows] == ["devices.csv:4", "devices.csv:7"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "devices.csv: This file is empty"),
        ("id,site\na,b\n", 'devices.csv:1: There is no column "name". The columns are "id", "site"'),
        ("name,a\nx,1\ny,1\nz,1,5\n", "devices.csv:4: This row has 3 cells, and the header has 2"),
        ('name,a\nx,1\n"y,1\nz,1\n', "devices.csv:3: This is not a readable table"),
        ("name,name\nx,y\n", 'Two columns are named "name"'),
        ("1,2\n3,4\n", "There is no header"),
        ("name\ncaf\xe9 x\n".encode("latin-1"), "Save it as UTF-8"),
        (b"PK\x03\x04....", "cannot be read as a workbook"),
        (gzip.compress(b"name\nx\n", mtime=0)[:-6], "damaged or cut short"),
        (gzip.compress(b"x" * 2**25, mtime=0), "A line has at most 16 MB"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_bad_table_is_refused_with_its_place(content, message):
    assert message in refusal(content, required=["name"])


@settings(derandomize=True, max_examples=80 * EFFORT, deadline=None)
@given(st.lists(CELLS, min_size=1, max_size=3))
def test_the_fast_reading_of_a_column_equals_the_plain_one(cells):
    for style in ColumnStyle("."), ColumnStyle(","):
        assert style.read_all(cells) == [style.read(cell) for cell in cells]


def test_a_row_may_be_longer_than_a_cell_may():
    names = [f"c{number}" for number in range(20)]
    assert values(";".join(names) + "\n" + ";".join(["x" * 10_000] * 20)) == [
        dict.fromkeys(names, "x" * 10_000)
    ]
