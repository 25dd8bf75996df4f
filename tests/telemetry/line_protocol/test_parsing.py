import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from infrastructure.errors import InputError
from infrastructure.times import HOUR, MINUTE, SECOND
from telemetry.bus.contract import Entry
from telemetry.devices import device_name
from telemetry.line_protocol import entries, parsing
from telemetry.line_protocol.entries import batch_of, entries_of
from telemetry.line_protocol.parsing import parse_lines
from telemetry.line_protocol.series import series_of
from telemetry.line_protocol.writing import to_line


def read(body, **options):
    """With types, since 1 == 1.0 == True."""
    parsed = parse_lines(body if isinstance(body, bytes) else body.encode(), "db", **options)
    rows = [
        (batch.topic, series.tags, repr({k: v for k, v in payload.items() if k not in series.tags}), time)
        for batch in parsed.batches()
        for payload, series, time in zip(batch.payloads, batch.series, batch.times, strict=True)
    ]
    return rows, [(bad.number, bad.reason) for bad in parsed.bad]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[
            ("1", 1.0),
            ("-1.5", -1.5),
            ("1.", 1.0),
            (".5", 0.5),
            ("007", 7.0),
            ("1e3", 1000.0),
            ("1.5E-1", 0.15),
        ],
        *[("1i", 1), ("-0i", 0), ("9223372036854775807i", 2**63 - 1), ("18446744073709551615u", 2**64 - 1)],
        *[(word, True) for word in ("t", "T", "true", "True", "TRUE")],
        *[(word, False) for word in ("f", "F", "false", "False", "FALSE")],
        *[('""', ""), ('"a b,c=d"', "a b,c=d"), (r'"\"\\ \n"', '"\\ \\n'), ('"two\nlines"', "two\nlines")],
    ],
)
def test_each_type_of_value(text, value):
    assert read(f"m v={text} 5") == ([("/db/m", {}, repr({"v": value}), 5)], [])


def test_escapes_in_names():
    rows, _ = read(r'a\ b\,c=d,t\ \,\==v\ \,\=\w,é="q" f\ \,\=\g=1 5')

    assert rows == [("/db/a b,c=d", {"t ,=": "v ,=\\w", "é": '"q"'}, repr({"f ,=\\g": 1.0}), 5)]


def test_comments_blank_lines_spaces_and_what_windows_adds_are_passed_over():
    rows, bad = read('\ufeff# a comment\r\n\r\n  m  v=1  1 \r\nm v="x" 2\r\nm v=3 3\r\n\n')

    assert ([time for *_, time in rows], bad) == ([1, 2, 3], [])


@pytest.mark.parametrize(
    ("precision", "unit"),
    [
        ("n", 1),
        ("ns", 1),
        ("u", 1000),
        ("us", 1000),
        ("ms", 10**6),
        ("s", SECOND),
        ("m", MINUTE),
        ("h", HOUR),
    ],
)
def test_precision_scales_times_and_rounds_the_default(precision, unit):
    rows, _ = read("m v=1 -7\nm v=2", precision=precision, now=3 * HOUR + unit - 1)

    assert [time for *_, time in rows] == [-7 * unit, 3 * HOUR]


def test_an_unknown_precision_is_refused():
    with pytest.raises(InputError, match='invalid precision "d"'):
        parse_lines(b"", "db", "d")


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b"m", "missing fields"),
        (b",t=1 v=1 1", "missing measurement"),
        (b"m,t v=1 1", "missing tag value"),
        (b"m,=1 v=1 1", "missing tag key"),
        (b"m,t=1,t=2 v=1 1", "duplicate tags"),
        (b"m,t=a=b v=1 1", "invalid tag format"),
        (b"m,time=1 v=1 1", "invalid tag key"),
        (b"m v 1", "invalid field format"),
        (b"m v=1, 1", "invalid field format"),
        (b"m a,:1,b=2 1", "invalid field format"),
        (b"m =1 1", "missing field key"),
        (b"m v= 1", "missing field value"),
        (b"m v=NaN 1", "invalid number"),
        (b"m v=1.5i 1", "invalid number"),
        (b"m v=nulli 1", "invalid boolean"),
        (b"m v=1e999 1", "out of range"),
        (b"m v=9223372036854775808i 1", "out of range"),
        (b"m v=word 1", "a string needs double quotes"),
        (b'm v="open 1', "unbalanced quotes"),
        (b"m v=1 1_0", "bad timestamp"),
        (b"m v=1 1\rm v=2 2", "end each point with a line feed"),
        (b"m v=1 1 2", "bad timestamp"),
        (b"m v=1 9223372036854775807", "is the precision right"),
        (b"m v=1", "missing timestamp"),
        (b"m,t=\xff v=1 1", "invalid UTF-8"),
        (b"m \xff=1 1", "invalid UTF-8"),
        (b"m/ v=1 1", "cannot end in a slash"),
        pytest.param(b"m" * 300 + b" v=1 1", "at most 200 characters", id="long name"),
        pytest.param(b"m,t=" + b"x" * 70_000 + b" v=1 1", "max key length", id="long key"),
        pytest.param(b'm v="' + b"x" * 2**20 + b'" 1', "at most 1048576 bytes", id="long point"),
    ],
)
def test_a_bad_line_is_named_and_its_neighbours_are_kept(line, reason):
    rows, [(number, given_reason)] = read(b"m v=1 1\n" + line + b'\nm v="x" 3\nm v=4 4')

    assert [time for *_, time in rows] == [1, 3, 4]
    assert number == 2
    assert reason in given_reason


def test_bad_lines_past_the_first_hundred_are_counted():
    parsed = parse_lines(b"bad\n" * 300, "db")

    assert (len(parsed.bad), parsed.bad_count) == (100, 300)


def test_the_fast_form_equals_the_grammar(monkeypatch):
    chance = random.Random(1)
    pieces = [*"0123456789" * 2, *"-.,= ieEu:{}[]tf+\x01é", "true", "False", "null", "i,", "e0", "9" * 18]

    pieces += ['"', '"', '="', "\\", "\\ ", "\0", "\t", "\r", "#", "\n"]
    string, tags = '"a=1, b},{"', ["x", "y", "x\\ y"]

    def line():
        fields = [
            f"{name}={chance.choice(['1', '-2.5', '30i', 'true', 'False', string])}"
            for name in ("a", "bi", "e")
        ]
        text = f"{chance.choice('mn')},t={chance.choice(tags)} {','.join(fields)} {chance.randint(-9, 99)}"
        for _ in range(chance.choice([0, 1, 1, 2, 3])):
            place = chance.randrange(len(text))
            text = text[:place] + chance.choice(pieces) + text[place + chance.randint(0, 3) :]
        return text

    bodies = ["\n".join(line() for _ in range(chance.choice([1, 1, 1, 2, 20]))) for _ in range(2500)]
    fast = [read(body, now=7) for body in bodies]
    monkeypatch.setattr(parsing, "is_bare", lambda text: False)
    monkeypatch.setattr(parsing, "is_plain", lambda text: False)

    assert fast == [read(body, now=7) for body in bodies]


@given(
    st.lists(
        st.sampled_from(
            [b"m", b" ", b",", b"=", b"1", b'"', b"\\", b"\n", b"\r", b"\xff", b"\0", b"#", b"v=1"]
        )
    )
)
def test_any_bytes_give_points_or_bad_lines(pieces):
    parsed = parse_lines(b"".join(pieces), "db", now=1)

    assert [batch_of(entry, 1).payloads for entry in entries_of(parsed)] == [
        b.payloads for b in parsed.batches()
    ]


names = st.text('ab ,="é#', min_size=1, max_size=5)
values = (
    st.floats(allow_nan=False, allow_infinity=False)
    | st.integers(-(2**63), 2**63 - 1)
    | st.booleans()
    | st.text()
)


@given(
    st.dictionaries(names.map("t{}".format), names),
    st.dictionaries(names.map("f{}".format), values, min_size=1),
)
def test_a_written_line_reads_back(tags, fields):
    assert read(to_line("a b,c", tags, fields, -5)) == ([("/db/a b,c", tags, repr(fields), -5)], [])


def test_each_series_has_a_valid_device_name_of_its_own():
    tag_sets = [
        {"a": "1,b=2"},
        {"a": "1", "b": "2"},
        {"a": "\0"},
        {"a": "\\x00"},
        {"a": "x" * 600},
        {"a": "x" * 601},
    ]
    devices = {series_of(tags).device for tags in tag_sets}

    assert len(devices) == len(tag_sets)
    assert all(device_name(device) for device in devices)
    assert series_of({"host": "a b", "cpu": "cpu0"}).device == "cpu=cpu0,host=a b"


def test_a_large_write_becomes_several_entries_in_order(monkeypatch):
    monkeypatch.setattr(entries, "MAX_ENTRY_SIZE", 300)
    made = entries_of(parse_lines("".join(f"m,t={n % 3} v={n}i {n}\n" for n in range(40)).encode(), "db/rp"))
    batches = [batch_of(entry, 99) for entry in made]

    assert len(made) > 3
    assert {(batch.topic, batch.received) for batch in batches} == {("/db/rp/m", 99)}
    assert [p for batch in batches for p in batch.payloads] == [{"t": str(n % 3), "v": n} for n in range(40)]
    assert [s.device for batch in batches for s in batch.series] == [f"t={n % 3}" for n in range(40)]


@pytest.mark.parametrize("body", [b"", b"m v=1 1\nm v=2 2", b"\x01\x09\0\0\0\0\0\0\0"])
def test_a_damaged_entry_is_a_value_error(body):
    with pytest.raises(ValueError, match="The points are"):
        batch_of(Entry("/db/m", body, "lines"), 1)
