"""Numbers, nulls and truth values that arrive as text."""

import pytest

from telemetry import values
from telemetry.expressions import Unknown, parse_expression, reference
from telemetry.values import as_number, differs, is_null_beside
from telemetry.zones import ZoneShape

NULL, ERROR = "null", "error"
NAN = float("nan")
YARD = ZoneShape.from_geojson(
    "yard", {"type": "Polygon", "coordinates": [[[4, 59], [6, 59], [6, 61], [4, 61], [4, 59]]]}
)


@pytest.mark.parametrize(
    ("text", "number"),
    [
        *[
            ("21", 21),
            ("-3.50", -3.5),
            (" +7\r\n", 7),
            ("007", 7),
            (".5", 0.5),
            ("1E3", 1000.0),
            ("0x1F", 31),
        ],
        ("12345678901234567890123", 12345678901234567890123),
        *[
            (word, None)
            for word in ("", " ", "Unavailable", "N/A", "NULL", "None", "nan", "-nan", "inf", "1e999")
        ],
        *[(text, text) for text in ("E17", "1,5", "1_000", "1.2.3", "21 C", "٣", "-", "--5", "9" * 5000)],
    ],
    ids=lambda value: repr(value)[:20],
)
def test_text_as_a_number(text, number):
    assert repr(as_number(text)) == repr(number)


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(values, "MAX_CACHED_TEXTS", 10)
    assert [as_number(f"{n}.125") for n in range(50)] == [n + 0.125 for n in range(50)]
    as_number("x" * 1000)
    assert len(values.TEXT_AS_NUMBER) <= 10
    assert "x" * 1000 not in values.TEXT_AS_NUMBER


@pytest.mark.parametrize(
    ("text", "a", "b", "expected"),
    [
        # Text that spells a number
        ("a > 3", "21", 0, True),
        ("a == 1 and b == 0", "1.0", "0", True),
        ("a > b", "36.5", "100", False),
        ("a == b", "1.10", "1.1", False),
        ("a == '1.1'", "1.10", 0, False),
        ("a == '1'", 1, 0, True),
        ("a < b", "apple", "pear", True),
        ("a * 2 == 73 and -a < 0 and abs(b) == 4", "36.5", "-4", True),
        ("a + b == 30 and a - b == 12 and a // b == 2 and a % b == 3 and b ** 2 == 81", "21", "9", True),
        ("a & 4 and a >> 1 == 3", "0x06", 0, True),
        ("round(a, b) == 2.6 and int(a) == floor(a) == 2 and ceil(a) == 3", "2.57", "1", True),
        ("hypot(a, b) == 5 and sqrt(b) == 2", "3", "4", True),
        ("int(a, 16) == 16 and len(a) == 2", "10", 0, True),
        ("inside(a, b, 'yard') and 111_000 < distance(a, b, 61, 5) < 112_000", "60", "5.0", True),
        ("a in [1, 2] and 7 in b and 8 not in b", "2", ["7", None, "n/a"], True),
        ("a == [1, 2] and a < [1, 10]", ["1", "2"], 0, True),
        ("a[b] == 'y' and a[b:] == ['y']", ["x", "y"], "1", True),
        ("b in a and a[b] == 'y'", {"7": "y"}, 7, True),
        # Text that is written as text is joined and repeated
        ("str(a) + '.' + str(b) == '1.2'", 1, 2, True),
        ("'0' * 2 + a == '007'", "7", 0, True),
        ("a + b == 'x7'", "x", "7", True),
        # Null words
        *[
            (text, "unavailable", "100", NULL)
            for text in ("a != 0", "a > b", "a + b", "a * 2", "-a", "abs(a)")
        ],
        *[(text, "N/A", [1], NULL) for text in ("a not in [0, 1]", "float(a)", "int(a)", "b[a]", "b[a:]")],
        ("a != 0", "", 0, NULL),
        ("a == 'unavailable' and a != b and a in [0, 'unavailable']", "unavailable", "21", True),
        ("a != 'unavailable' and a not in ['unknown', ''] and a > 5", 21, 0, True),
        ("a == 'unknown'", 21, 0, False),
        ("a is None", "none", 0, False),
        ("default(a, 0) == 0 and default(b, 0) == 21", "unavailable", "21", True),
        ("default(a, 'idle') == 'unknown'", "unknown", 0, True),
        ("(a or 'none') == 'none'", "", 0, True),
        # Other text
        ("a != 0", "E17", 0, True),
        ("a > 0", "E17", 0, ERROR),
        ("a * 2 != 0", "E17", 0, ERROR),
        # Truth values
        *[("a", word, 0, False) for word in ("OFF", "False", "no", "Closed", "0", "0.0", "")],
        *[("a", word, 0, True) for word in ("ON", "true", "Yes", "open", "1", "2", "E17")],
        *[(text, "unknown", 1, NULL) for text in ("a", "not a", "a and b", "a == True", "1 if a else 2")],
        ("a or b", "unavailable", "ON", True),
        ("a and b", "unavailable", "OFF", False),
        ("not a and (2 if a else 3) == 3", "OFF", 0, True),
        ("a == True and a is True and b == False and b is not True", "ON", "off", True),
        ("a == True or a == False", "E17", 0, False),
        ("a == b and b == 'ON'", "ON", True, True),
        ("default(a, False)", "unavailable", 0, False),
        # Lists
        ("min(a) == 3.1 and max(a) == 10 and sum(a) == 13.1", [None, 3.1, NAN, "10", "n/a"], 0, True),
        ("max(a) == 10 and max(a[0], b) == 100", ["9", "10"], "100", True),
        ("min([a, b]) == 2", None, 2, True),
        ("min(a, b)", "unavailable", 2, NULL),
        ("min(a) == 'none'", ["pear", "none", None], 0, True),
        ("max(a)", [1, "E17"], 0, ERROR),
        ("max(a)", "21", 0, ERROR),
        *[(f"{name}(a) < 3", [None, "nan"], 0, NULL) for name in ("min", "max", "sum")],
        ("sum(a) == 0", [], 0, True),
    ],
)
def test_a_condition_reads_text(text, a, b, expected):
    expression = parse_expression(text, "ab")
    given = {"a": a, "b": b, "zones()": {"yard": YARD}}
    for result in (expression.truth(given), reference.truth(expression.tree, given)):
        assert ((ERROR if result.is_error else NULL) if isinstance(result, Unknown) else result) is expected


def test_the_reason_names_the_side_that_is_null():
    assert parse_expression("a > b", "ab").truth({"a": 1, "b": "n/a"}) == Unknown("b is null")


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        *[("21", 21, False), ("ON", True, False), ("", False, False), ({"x": ["1"]}, {"x": [1]}, False)],
        *[("1.10", "1.1", True), ("E17", 0, True), ("unavailable", "ON", True), ([1], [1, 2], True)],
        *[("unavailable", 0, None), ("unavailable", "21", None), ("unknown", True, None), (None, "x", None)],
    ],
)
def test_whether_two_readings_differ(one, other, expected):
    assert differs(one, other) is differs(other, one) is expected
    assert is_null_beside(one, other) == (expected is None)
    assert not is_null_beside(other, one)
