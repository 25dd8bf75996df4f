import random

import pytest

from infrastructure.errors import InputError
from telemetry.expressions import Expression, Input, Kind, Unknown, parse_expression, reference
from telemetry.expressions.compiled import NAMESPACE, compile_source, python_source, truth_source
from telemetry.expressions.comprehensions import TAKE_COMPREHENSIONS
from telemetry.expressions.inputs import inputs_of
from tests.support.effort import scaled

NAMES = ["a", "b", "temp"]
UNKNOWN = object()


@pytest.mark.parametrize(
    ("text", "values", "expected"),
    [
        ("a > 5 or b > 5", {"a": 6}, True),
        ("b > 5 or a > 5", {"a": 6}, True),
        ("a > 5 or b > 5", {"a": 1}, UNKNOWN),
        ("b > 5 and a > 5", {"a": 1}, False),
        ("not b", {}, UNKNOWN),
        ("b < a < 3", {"a": 5}, False),
        ("a != 'ok'", {"a": None}, UNKNOWN),
        ("a != 1", {"a": float("nan")}, UNKNOWN),
        ("a > 1", {"a": float("inf")}, UNKNOWN),
        ("a * a > 1", {"a": 1e200}, UNKNOWN),
        ("a is None", {"a": None}, True),
        ("a is not None", {"a": 0}, True),
        ("a is None", {}, UNKNOWN),
        ("a > 3", {"a": "warm"}, UNKNOWN),
        ("float(a) > 3", {"a": "21"}, True),
        ("1 / a", {"a": 0}, UNKNOWN),
        ("default(1 / a, 7)", {"a": 0}, 7),
        ("a.lower().startswith(('err', 'fail'))", {"a": "Failed"}, True),
        ("a in ['x', 'y'] and 'z' not in a", {"a": "x"}, True),
        ("max(a) - min(a[1:]) + a[-1]", {"a": [9, 2, 3]}, 10),
        ("a.pose.x", {"a": {"pose": {"x": 4}}}, 4),
        ("a & 0x04", {"a": 6}, 4),
        ("hypot(a, b) if a else 0", {"a": 3, "b": 4}, 5),
        ("a > 1 and  # the first\n b > 1", {"a": 2, "b": 0}, False),
        ("a ** a ** a", {"a": 9}, UNKNOWN),
        ("b * a", {"a": 10**9, "b": "x"}, UNKNOWN),
        ("b % a", {"a": 1, "b": "%999999999d"}, UNKNOWN),
        ("round(5, a)", {"a": -(10**9)}, UNKNOWN),
        ("a.replace('', a)", {"a": "x" * 10**5}, UNKNOWN),
        (
            "round(degrees(atan2(a, b)) + sin(pi / 2) + log(exp(2)) + log10(a) + log(8, 2))",
            {"a": 10, "b": "10"},
            52,
        ),
        ("acos(a)", {"a": 1.0000001}, 0),
        ("asin(a)", {"a": 1.01}, UNKNOWN),
        ("log(a)", {"a": 0}, UNKNOWN),
        ("exp(a)", {"a": 1000}, UNKNOWN),
        ("a.join(a)", {"a": "x" * 10**5}, UNKNOWN),
    ],
)
def test_values(text, values, expected):
    result = parse_expression(text, NAMES).evaluate(values)
    assert isinstance(result, Unknown) if expected is UNKNOWN else result == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a > 1 and tmep > 5", 'Did you mean "temp"? See column 11: a > 1 and »tmep« > 5'),
        ("'é' == tmep", "See column 8"),
        ("a == true", 'Did you mean "True"?'),
        ("a == online", "text needs quotes"),
        ("a = 5", 'write "=="'),
        ("a > 1 && b", 'Write "and"'),
        ("a > 1,5", "decimals with a point"),
        ("a >", "syntax error"),
        ("a == None", 'Write "is None"'),
        ("a is 'x'", 'Write "=="'),
        ("sqr(a)", 'Did you mean "sqrt"?'),
        ("abs(a, b)", "takes 1"),
        ("prev(a + 1)", "one variable"),
        ("a.lower == 'x'", "lower()"),
        ("a.format(b)", "not a string method"),
        ("a.__class__", "conditions do not have"),
        ("[x for x in a]", "not the only value of one of any, all"),
        ("(lambda: 1)()", "conditions do not have"),
        ("__import__('os')", "not a function"),
        ("a > 9**9**9", "too large"),
        ("a == 'a' * 10**9", "cannot be computed"),
        ("-" * 60 + "a", "nests more than"),
        ("(" * 1000 + "a" + ")" * 1000, "syntax error"),
        ("a or " * 1000 + "a", "4,000 characters"),
        ("a\0", "expression|syntax"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_refusals_name_the_cause(text, message):
    with pytest.raises(InputError) as refused:
        parse_expression(text, NAMES)
    assert any(part in refused.value.message for part in message.split("|"))


def test_spacing_and_quotes_are_no_change_of_logic():
    canonical = [parse_expression(text, NAMES).canonical for text in ("a=='x'", '(a == "x")', "a != 'x'")]
    assert canonical[0] == canonical[1] != canonical[2]


BINARY = "+,-,*,/,//,%,**,&,|,^,<<,>>,<,<=,>,==,!=,and,or,in,not in"
FORMS = [f"({{}} {op} {{}})" for op in BINARY.split(",")] + [
    *(
        "(not {})",
        "(-{})",
        "(~{})",
        "({} is None)",
        "({} is not True)",
        "({} is False)",
        "({} if {} else {})",
    ),
    *(
        "({} < {} < {})",
        "({} or {} or {})",
        "({} in [{}, {}])",
        "({} not in [0, 7])",
        "({} in ['x', 'none'])",
    ),
    *("[{}, {}]", "({})[{}]", "({})[{}:]", "({}).upper()", "({}).split({})", "default({}, {})"),
    *(
        "min({}, {})",
        "max([{}, {}])",
        "round({}, {})",
        "hypot({}, {})",
        "int({}, 16)",
        "distance({}, {}, 0, 0)",
    ),
    *(
        f"{name}({{}})"
        for name in ["abs", "len", "str", "int", "float", "sqrt", "min", "max", "sum", "round", "floor"]
    ),
    *(f"{name}({{}})" for name in ["any", "all", "sin", "acos", "degrees", "exp", "log10"]),
    *("atan2({}, {})", "log({}, {})"),
]
LEAVES = [*"aaabbb", "0", "1", "2", "-1.5", "'x'", "'7'", "'ON'", "'unknown'", "''", "True", "False", "None"]
NUMBERS = [0, 1, 7, -3, 2.5, 0.0, 1e308]
KNOWN = [
    *(*NUMBERS, True, False, "x", "%s", "7", "7.0", "0", "1", " -2.5 ", "10", "1e308", "0x10"),
    *("", "unavailable", "unknown", "NaN", "ON", "OFF", "false"),
    *(
        [],
        [1, None],
        [None],
        ["7", "n/a", 2],
        [float("nan"), 1.5],
        ["x", "ON"],
        {"x": 1},
        {"7": "0", "1": None},
    ),
]
VALUES = [*KNOWN, float("nan"), None, Unknown("")]


def _text(chance, depth, leaves=LEAVES):
    if depth == 0 or chance.random() < 0.15:
        return chance.choice(leaves)
    if chance.random() < 0.12:
        value, test = (_text(chance, depth - 1, [*LEAVES, *"i" * 25]) for _ in range(2))
        items = chance.choice(["a", "b", "[a, b, 2]", "[1, '7', 0]", _text(chance, depth - 1, leaves)])
        test = chance.choice(["", f" if {test}", " if i is not None"])
        return f"{chance.choice(TAKE_COMPREHENSIONS)}({value} for i in {items}{test})"
    return chance.choice(FORMS).format(*(_text(chance, depth - 1, leaves) for _ in range(3)))


def _trees(chance, count):
    for _ in range(count):
        try:
            yield parse_expression(_text(chance, chance.randint(1, 3)), NAMES).tree
        except InputError:
            continue


def _result(function, *arguments):
    try:
        return repr(function(*arguments))
    except Exception:
        return None


@pytest.mark.parametrize(
    ("source", "plain"), [(python_source, reference.evaluate), (truth_source, reference.truth)]
)
def test_the_compiled_form_equals_the_reference_or_raises(source, plain):
    chance = random.Random(1)
    known = answered = 0
    for tree in _trees(chance, scaled(1200, quick=500)):
        fast = compile_source(tree, source)
        for _ in range(20):
            values = {name: chance.choice(VALUES) for name in "ab" if chance.random() < 0.97}
            expected, found = plain(tree, values), _result(fast, values)
            assert found in (None, repr(expected)), (tree.source, values)
            known += not isinstance(expected, Unknown)
            answered += found is not None
    assert answered > 0.7 * known > 1200


def test_the_source_for_checked_numbers_equals_the_reference_or_raises():
    chance = random.Random(2)
    answered = 0
    for tree in _trees(chance, scaled(1200, quick=500)):
        numbers = chance.choice(["a", "b", "ab"])
        fast = eval(f"lambda v0, v1: {truth_source(tree, {'a': 'v0', 'b': 'v1'}, set(numbers))}", NAMESPACE)
        for _ in range(15):
            values = {name: chance.choice(NUMBERS if name in numbers else KNOWN) for name in "ab"}
            found = _result(fast, *values.values())
            assert found in (None, repr(reference.truth(tree, values))), (tree.source, values)
            answered += found is not None
    assert answered > 1200


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a > 90", "(v0 > 90)"),
        ("a > 90 and b == 'fault'", "((v0 > 90) and (v1 == 'fault'))"),
        ("b in ['x', 'unknown'] or not a & 4", "((v1 in ['x', 'unknown']) or (not ((v0 & 4) != 0)))"),
    ],
)
def test_checked_numbers_and_words_need_no_guard(text, expected):
    assert truth_source(parse_expression(text, NAMES).tree, {"a": "v0", "b": "v1"}, {"a"}) == expected


@pytest.mark.parametrize(
    "form", ["({} + b)", "({} or b)", "(-{})", "abs({})", "min({}, b)", "default({}, b)", "({} if b else b)"]
)
def test_the_deepest_expression_compiles(form):
    text = "a"
    for _ in range(48):
        text = form.format(text)
    assert compile_source(parse_expression(text, NAMES).tree, truth_source)({"a": "1", "b": "2"}) is True


def test_inputs_name_their_function_and_variable():
    expression = parse_expression("prev(a) > age(b) and inside(temp, 0, 'yard')", NAMES)
    assert expression.inputs == {
        "prev(a)": Input("prev", "a"),
        "age(b)": Input("age", "b"),
        "temp": Input("", "temp"),
        "zones()": Input("zones", ""),
    }
    assert [name for name, one in expression.inputs.items() if one.needs_previous] == ["prev(a)"]
    assert expression.variables == {"a", "b", "temp"}


def test_a_number_too_long_to_print_is_refused():
    with pytest.raises(InputError, match="more than 1,024 bits"):
        parse_expression("a > 0x" + "f" * 3700, ["a"])


def test_a_name_with_a_micro_sign_stays_as_it_is_written():
    name = "pm_\N{MICRO SIGN}g"
    expression = parse_expression(f"{name} + prev({name}) + air.{name} + air.\n {name}", [name, "air"])
    assert expression.evaluate({name: 1, f"prev({name})": 10, "air": {name: 100}}) == 211


def test_a_broken_character_is_refused():
    with pytest.raises(InputError, match="cannot be read"):
        parse_expression("a == '\ud800'", NAMES)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("a > 80 & a < 200", 'Write "and", or put each comparison in brackets'),
        ("a > 80 & a < 200", "a > »80 & a« < 200"),
        ("(a < b | a > temp)", 'Write "or"'),
        ("a == 'x' & b == 'y' & temp > 1", 'Write "and"'),
        ("a > 1 ^ b > 1", "Put each comparison in brackets"),
        ("a > -0.5 & b", 'Write "and"'),
        ("(a > 80) & a < 200", 'Write "and"'),
        ("a > b | (a < 2)", 'Write "or"'),
        ("temp and abs(a > 80 &\n a < 200)", 'Write "and"'),
        ("a & 4 == 4 & b & 2 == 2", 'Write "and"'),
        ("~(a > 80)", 'Write "not"'),
        ("~((a > 80) | (b > 1))", 'Write "not"'),
    ],
)
def test_a_bit_operator_that_joins_comparisons_is_a_pitfall(text, advice):
    assert advice in parse_expression(text, NAMES).pitfall


@pytest.mark.parametrize(
    "text",
    [
        *(
            "(a > 80) & (a < 200)",
            "(a > 1) | (b > 1) == True",
            "a & 4 > 0",
            "a & 4 == 4",
            "4 == a & 4",
            "4 & a > 0",
        ),
        *("a & 3 == 1 | 2", "a & b == b", "0 < (a & 12) < 8", "0 < (\n a & 12\n) < 8", "a == (255 & b)"),
        *("a & ~4 > 0", "a & 4 > 0 and b | 1 == 1", "~(a or 0) & 1", "a == 'x & y' != b"),
    ],
)
def test_bit_operators_that_mean_what_they_seem_to(text):
    assert parse_expression(text, NAMES).pitfall == ""


def test_a_window_is_one_input_however_it_is_written():
    texts = 'mean_over(a-prev(b), "90s") > temp', "mean_over( (a - prev( b )),'1m 30s' )>temp"
    one, other = (parse_expression(text, NAMES) for text in texts)
    assert one.canonical == other.canonical
    name = 'mean_over(a - prev(b), "1m30s")'  # saved windows are found by it
    assert list(one.inputs) == list(other.inputs) == [name, "temp"]
    window = one.inputs[name]
    assert (window.function, window.kind, window.window) == ("mean_over", Kind.WINDOW, 90 * 10**9)
    assert window.arguments[0].evaluate({"a": 5, "prev(b)": 2}) == 3
    assert one.variables == {"a", "b", "temp"}
    assert [name for name, read in one.all_inputs.items() if read.needs_previous] == ["prev(b)"]
    assert one.truth({name: 2, "temp": 1}) is True
    assert one.truth({"temp": 1}) == Unknown(f"{name} has no value yet")


@pytest.mark.parametrize(
    ("text", "own"),
    [
        ("fleet_count(a > 1) > fleet_max(b)", ""),
        ("a > fleet_mean(a + b)", "a"),
        ("nearest(a, b) < 2", "ab"),
        ("since(a) > fleet_min(b)", "a"),
    ],
)
def test_own_variables_lie_outside_fleet_functions(text, own):
    assert parse_expression(text, NAMES).own_variables == set(own)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mean_over(a)", 'takes 2: mean_over(x, "10s")'),
        ("mean_over(a, 10)", "a length in quotes"),
        ("mean_over(a, b)", "a length in quotes"),
        ("mean_over(a, '0s')", "above zero"),
        ("mean_over(a, 'long')", "a length that cannot be used"),
        ("mean_over('a', '1s')", "a variable, with no quotes"),
        ("since(a, '1s')", "takes 1"),
        ("ever(mean_over(a, '1s') > 1, '5s')", "mean_over() inside ever()"),
        ("fleet_count(since(a) > 1)", "do not nest"),
        ("max_over(nearest(a, b), '1s')", "do not nest"),
        ("prev(since(a))", "one variable"),
    ],
)
def test_a_window_that_cannot_be_kept_is_refused(text, message):
    with pytest.raises(InputError) as refused:
        parse_expression(text, NAMES)
    assert message in refused.value.message


def test_a_variable_called_pi_wins():
    assert parse_expression("pi * 2", ["pi"]).evaluate({"pi": 4}) == 8


def test_the_form_that_stored_states_rest_on_stays():
    expected = (
        "Compare:'':['left', 'ops1', 'comparators1'] Name:'prev(a)':['id'] Gt:'':[] "
        "Call:'':['func', 'args1'] Name:'abs':['id'] Name:'b':['id']"
    )
    assert parse_expression("prev(a) > abs(b)", NAMES).canonical == expected


def test_columns_give_what_each_row_gives():
    chance, absent, known = random.Random(3), object(), 0
    for tree in filter(inputs_of, _trees(chance, scaled(1200, quick=500))):
        expression, pool = Expression("", tree), chance.choice([NUMBERS, [*KNOWN, None, absent, absent]])
        rows = [
            {name: chance.choice(pool) for name in expression.inputs} for _ in range(chance.randint(1, 4))
        ]
        columns = [[row[name] for row in rows] for name in expression.inputs]
        for row, found in zip(rows, expression.evaluate_columns(columns, absent), strict=True):
            expected = reference.evaluate(tree, {name: one for name, one in row.items() if one is not absent})
            assert repr(found) == repr(expected) or type(found) is type(expected) is Unknown, (
                tree.source,
                row,
            )
            known += type(found) is not Unknown
    assert known > 120
