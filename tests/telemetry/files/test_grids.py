"""Workbooks, and text in other encodings."""

from datetime import datetime

import pytest

from infrastructure.errors import InputError
from infrastructure.times import MINUTE
from telemetry.files import grids
from tests.telemetry.files.support import TEN, ods, payloads, read, recording, rows_of, xlsx, zipped

AT = datetime.fromisoformat("2026-01-25T10:00:00")
LATER = AT.replace(minute=1)
TEXT = "time,device,v\n2026-01-25T10:00:00Z,Åsa,1\n"


@pytest.mark.parametrize("book", [xlsx, ods])
def test_a_workbook_is_read_below_its_title_and_its_numbers_are_never_in_doubt(book):
    rows = [["Pond"], [], ["time", "device", "v"], [None, None, "V"], [AT, 7, 1.234], [LATER, "007", "0,5"]]
    assert read(book(Log=rows), name="log") == [
        (TEN, {"time": "2026-01-25T10:00:00", "device": 7, "v": 1.234}),
        (TEN + MINUTE, {"time": "2026-01-25T10:01:00", "device": "007", "v": 0.5}),
    ]


def test_an_error_cell_is_null_and_an_empty_one_is_absent():
    rows = payloads(xlsx(Log=[["time", "v"], [AT, 1], [AT, "#DIV/0!"], [AT, None]]))
    assert [row.get("v", "absent") for row in rows] == [1, None, "absent"]


def test_each_sheet_with_the_needed_columns_is_read_and_the_others_are_named():
    book = xlsx(
        Details=[["Serial", 5], ["Model", "MX"]],
        North=[["time", "v"], [AT, 1]],
        South=[["v", "time"], [2, LATER], [3, "soon"]],
    )
    with recording(book, name="log.xlsx", fields=["v"]) as files:
        assert [(row["sheet"], row["v"]) for _, row in rows_of(files.batches())] == [
            ("North", 1),
            ("South", 2),
        ]
        assert files.problems == ['log.xlsx[South]:3: "soon" in "time" is not a time.']
        assert files.files[0].notes[0].endswith('"Details".')


def test_sheets_that_overlap_in_time_are_not_mixed():
    def sheet(*minutes):
        return [["time", "v"], *([AT.replace(minute=minute), 1] for minute in minutes)]

    assert len(read(xlsx(a=sheet(0, 1), b=sheet(2, 3)), rules={"needs_devices": True})) == 4
    with pytest.raises(InputError, match='--device-field "sheet"'):
        read(xlsx(a=sheet(0, 2), b=sheet(1, 3)), rules={"needs_devices": True})


def test_a_device_number_that_a_spreadsheet_rounded_is_refused():
    for content in (
        xlsx(Log=[["time", "device"], [AT, 89014103211118510720]]),
        f"time,device\n{AT},8.90141E+19",
    ):
        with pytest.raises(InputError, match='log.csv:2: In "device", .* has rounded'):
            read(content)


def test_an_archive_of_other_things_or_a_huge_workbook_is_refused(monkeypatch):
    assert read(zipped({"log.csv": TEXT})) == read(TEXT)
    with pytest.raises(InputError, match="unpack an archive"):
        read(zipped({"log.pdf": TEXT}))
    monkeypatch.setattr(grids, "MAX_WORKBOOK_BYTES", 100)
    with pytest.raises(InputError, match="A workbook has at most"):
        read(xlsx(Log=[["time"], [AT]]))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("text", [TEXT, '{"time":"2026-01-25T10:00:00Z","device":"Åsa"}'])
def test_another_encoding_is_read_only_when_it_is_named(text, encoding):
    with pytest.raises(
        InputError, match=r"^log.csv: This is not UTF-8 text \([a-zA-Z0-9, -]+\)\. .*--encoding"
    ):
        read(text.encode(encoding))
    assert payloads(text.encode(encoding), encoding=encoding)[0]["device"] == "Åsa"


def test_utf_16_with_no_mark_is_refused_with_the_cause():
    content = "time,v\n1769335200,1\n".encode("utf-16-le")
    with pytest.raises(InputError, match="NUL characters, as UTF-16 does.* utf-16-le"):
        read(content)
    with pytest.raises(InputError, match="does not start with BOM.* utf-16-le"):
        read(content, encoding="utf-16")


@pytest.mark.parametrize("name", ["utf-99", "hex", "a\0"])
def test_an_unknown_encoding_is_refused(name):
    with pytest.raises(InputError, match="is not an encoding"):
        read(TEXT, encoding=name)
