import copy

import pytest

from infrastructure.errors import InputError
from telemetry.fields import ABSENT, read_column
from telemetry.reading.formulas import MAX_FORMULAS, parse_formulas

POWER = {"kilowatts": "watts / 1000", "watts": "volts * amps"}


@pytest.mark.parametrize(
    ("formula", "payload", "expected"),
    [
        ("pose.x + q[1] + q[-1]", {"pose": {"x": 1}, "q": [0, 2, 4]}, 7),
        ("pose.x + q[1]", {"pose.x": 1, "q[1]": 2}, 3),
        ("field('Speed km/h') / 3.6", {"Speed km/h": "36"}, 10),
        ("field('s[name=t]').v + field('pi')", {"s": [{"name": "t", "v": 1}], "pi": 2}, 3),
        ("limits.upper - limits._low", {"limits": {"upper": 5, "_low": 1}}, 4),
        ("state.mode.lower()", {"state": {"mode": "RUN"}}, "run"),
        ("max(c.v for c in cells) - c.v", {"cells": [{"v": 3}], "c": {"v": 1}}, 2),
        ("default(a.b, 0)", {}, 0),
        ("a > 1 or b > 1", {"a": 2}, True),
        ("a * a", {"a": 2**40}, float(2**80)),
        ("a + 1", {"a": None}, None),
        ("a + 1", {"a": "unavailable"}, None),
        ("a + 1", {"out": 5}, None),
    ],
)
def test_a_formula_reads_fields_by_their_paths(formula, payload, expected):
    given = copy.deepcopy(payload)
    [result] = parse_formulas({"out": formula}).applied([payload], pytest.fail)
    assert repr(result.get("out", "absent")) in (
        repr("absent" if expected is None else expected),
        f"{expected}.0",
    )
    assert payload == given


def test_formulas_build_on_each_other_in_any_order_and_forget_stored_results():
    formulas = parse_formulas(POWER)
    first = formulas.applied([{"volts": 48, "amps": 25}, {"volts": 48, "watts": 7, "kilowatts": 7}])
    assert first == [{"volts": 48, "amps": 25, "watts": 1200, "kilowatts": 1.2}, {"volts": 48}]
    assert formulas.applied(first) == first
    assert formulas == parse_formulas(dict(reversed(POWER.items())))
    assert formulas.fields_behind(["kilowatts", "temp"]) == {"volts", "amps", "temp"}


def test_each_message_that_fails_is_reported_once():
    errors = []
    formulas = parse_formulas({"one": "1 / a", "two": "[2 / a * 2, b ** 9]"})
    payloads = [{"a": 1, "b": 10**9}, {"a": 0, "b": 1}, {"a": 2, "b": 1}]
    results = formulas.applied(payloads, lambda *error: errors.append(error))
    assert [list(result)[2:] for result in results] == [["one"], [], ["one", "two"]]
    assert errors == [
        (0, '"two" cannot be computed: the result cannot be stored.'),
        (1, '"one" cannot be computed: 1 / a: division by zero.'),
    ]


@pytest.mark.parametrize(
    ("formulas", "message"),
    [
        ({"t": "t / 10"}, 'The formula of "t" reads "t". Give the result a name of its own.'),
        ({"a": "b.x", "b": "a"}, 'reads "a", through b'),
        ({"a": "rate(b)"}, "rate() belongs in a trigger"),
        ({"a": "mean_over(b, '1s')"}, "mean_over() belongs in a trigger"),
        ({"a": "inside(b, c, 'yard')"}, "inside() belongs in a trigger"),
        ({"a": "b == true"}, 'Did you mean "True"?'),
        ({"a": "field(b)"}, "one path in quotes"),
        ({"a": "b > 1 & b < 3"}, 'Write "and"'),
        ({"a": "b *"}, 'The computed field "a" has a syntax error'),
        ({"a": "b" + ".c" * 1900}, "at most 200 characters"),
        ({"a": "'b'"}, "reads no field"),
        ({"a": " "}, "needs a formula"),
        ({"a": ["b"]}, "needs a formula"),
        ({"a.b": "c"}, "needs another name"),
        ({"pi": "c"}, "needs another name"),
        (["a"], "as pairs"),
        ({f"f{n}": "a" for n in range(MAX_FORMULAS + 1)}, "at most 200 computed fields"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals(formulas, message):
    with pytest.raises(InputError) as refused:
        parse_formulas(formulas)
    assert message in refused.value.message


@pytest.mark.parametrize("odd", [[[3, 4]], [[]], ["text"], [{}], None, [None]])
def test_a_column_of_items_is_what_each_message_has(odd):
    payloads = [{"q": [[1, 2]]}, {"q": odd}]
    assert read_column(payloads, "q[0][-1]") == [2, 4 if odd == [[3, 4]] else ABSENT]
