import random

import pytest

from infrastructure.errors import InputError
from telemetry.expressions import Unknown, comprehensions, parse_expression, reference
from tests.support.effort import EFFORT

NAMES = ["a", "b", "x"]
UNKNOWN = object()
STATUS = [{"name": "gps", "level": 2}, {"name": "lidar", "level": "1"}]


def result_of(text, **values):
    expression = parse_expression(text, NAMES)
    result = expression.evaluate(values)
    assert result == reference.evaluate(expression.tree, values)
    return result


@pytest.mark.parametrize(
    ("text", "values", "expected"),
    [
        ("any(s.level >= 2 for s in a)", {"a": STATUS}, True),
        ("any([s.level >= 2 for s in a if s.name != 'gps'])", {"a": STATUS}, False),
        ("sum(s.level for s in a)", {"a": STATUS}, 3),
        ("len(i for i in a if i > 1 if i < 4)", {"a": [1, 2, 3, 4]}, 2),
        ("max(x for x in a) + x", {"a": [1, 2], "x": 10}, 12),
        ("max(x for x in x)", {"x": [1, 2]}, 2),
        ("any(a[key] > 1 for key in a)", {"a": {"left": 1, "right": 2}}, True),
        ("all('x' < str(b) < i for i in a)", {"a": ["z"], "b": "y"}, True),
        ("max(i - sum(j for j in a) / len(a) for i in a)", {"a": [1, 2, 6]}, 3),
        ("any(i > b for i in a)", {"a": []}, False),
        ("all(i > b for i in a)", {"a": []}, True),
        ("min(i for i in a)", {"a": []}, UNKNOWN),
        ("any(i for i in a)", {"a": "unavailable"}, UNKNOWN),
        ("any(i for i in a)", {"a": "text"}, UNKNOWN),
        ("any(a)", {"a": ["OFF", 0]}, False),
        ("all(a)", {"a": ["ON", None]}, UNKNOWN),
        # An unknown item matters only where it could decide.
        ("any(i > 1 for i in a)", {"a": [None, 2]}, True),
        ("any(i > 1 for i in a)", {"a": [None, 0]}, UNKNOWN),
        ("any(i > 1 for i in a if i is not None)", {"a": [None, 0]}, False),
        ("all(i > 1 for i in a)", {"a": ["n/a", 0]}, False),
        ("any(s.level > 1 for s in a)", {"a": [{}, *STATUS]}, True),
        ("any(i > 1 for i in a if b)", {"a": [0]}, False),
        ("any(i > 1 for i in a if b)", {"a": [2]}, UNKNOWN),
        # A null item is skipped, but not every item for want of a limit.
        ("min(i for i in a if i > 0.1 and i < 30)", {"a": [None, 0, float("inf"), 2]}, 2),
        ("len(i for i in a if i < b)", {"a": [None, 1], "b": 2}, 1),
        ("len(i for i in a if i < b)", {"a": [1]}, UNKNOWN),
        ("len(i for i in a if i < b)", {"a": [1], "b": "unavailable"}, UNKNOWN),
        ("sum(1 / i for i in a)", {"a": [1, 0]}, UNKNOWN),
    ],
)
def test_values(text, values, expected):
    result = result_of(text, **values)
    assert isinstance(result, Unknown) if expected is UNKNOWN else result == expected


def test_on_plain_numbers_it_is_python():
    chance = random.Random(1)
    for _ in range(200 * EFFORT):
        value = chance.choice(["i * b", "i > b", "abs(i - max(a))", "i in a[1:]", "0 < i <= b + 1", "b"])
        test = chance.choice(["", " if i % 2", " if i != b or b > 2"])
        text = f"{chance.choice(comprehensions.TAKE_COMPREHENSIONS)}([{value} for i in a{test}])"
        values = {"a": [7, *chance.choices(range(-3, 6), k=chance.randint(0, 5))], "b": chance.randint(0, 4)}
        assert result_of(text, **values) == eval(text, dict(values)), (text, values)


def test_the_item_is_no_input_and_its_name_no_logic():
    one, other = (parse_expression(f"any({name} > prev(b) for {name} in a)", NAMES) for name in "xs")
    assert list(one.inputs) == ["a", "prev(b)"]
    assert (
        one.canonical == other.canonical != parse_expression("any(prev(b) > x for x in a)", NAMES).canonical
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("any(i for s in a for i in s)", 'one "for"'),
        ("any(i for i, j in a)", "one name"),
        ("any(any(i == j for j in b) for i in a)", 'item "i" in another comprehension'),
        ("any(any(j for j in i.values) for i in a)", 'item "i" in another comprehension'),
        ("any(mean_over(i + b, '1s') for i in a)", "a function of time"),
        ("any(prev(x) for x in a)", "a function of time"),
        ("any(i for i in a) and i", "not one of its variables"),
        ("abs(i for i in a)", "not the only value"),
        ("(i for i in a).gi_frame", "not the only value"),
        ("any(i.__class__ for i in a)", "do not have"),
        ("any(i() for i in a)", "not a function"),
        ("any(1 for a.x in b)", "one name"),
        ("any((b := i) for i in a)", "do not have"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError) as refused:
        parse_expression(text, NAMES)
    assert message in refused.value.message


def test_an_items_attribute_is_only_a_key():
    assert result_of("sum(i.real for i in a)", a=[1]).is_error
    assert result_of("sum(i.real for i in a)", a=[{"real": 2}]) == 2


def test_what_is_the_same_for_each_item_is_worked_out_once():
    class Counting(dict):
        reads = 0

        def __getitem__(self, key):
            self.reads += 1
            return super().__getitem__(key)

    expression, b = parse_expression("sum(i * sum(b.scale) for i in a)", NAMES), Counting(scale=[1, 1])
    assert expression.evaluate({"a": [1] * 50, "b": b}) == 100
    assert b.reads == 1


def test_too_many_items_are_an_error():
    items = [1] * comprehensions.MAX_ITEMS
    assert parse_expression("sum(i for i in a)", NAMES).evaluate({"a": items}) == len(items)
    assert result_of("sum(i for i in a)", a=[*items, 1]) == Unknown(
        "for i in a: the list has more than 100,000 items", is_error=True
    )


@pytest.mark.parametrize(
    ("text", "b"),
    [("i in b", [1] * 2000), ("sum(b[i])", [[1] * 2000]), ("str(i) in b", "x" * 200_000)],
    ids=range(3),
)
def test_each_item_against_another_long_list_is_an_error(text, b):
    result = result_of(f"all({text} for i in a)", a=[0] * 2000, b=b)
    assert result.is_error and "more than 1,000,000 pairs" in result.reason
