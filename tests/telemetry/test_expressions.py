import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from telemetry.errors import InputError
from telemetry.expressions import Unknown, parse_expression, reference
from telemetry.expressions.compiled import compile_tree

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
        ("a > 3", {"a": "21"}, UNKNOWN),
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
        ("[x for x in a]", "conditions do not have"),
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


def _compound(inner):
    binary = ["+", "-", "*", "/", "//", "%", "**", "&", "<<", "<", "<=", "==", "!=", "and", "or", "in"]
    forms = [f"({{}} {op} {{}})" for op in binary] + [
        *("(not {})", "(-{})", "({} is None)", "({} is not True)", "({} if {} else {})", "({} < {} < {})"),
        *("[{}, {}]", "({})[{}]", "({})[{}:]", "({}).upper()", "({}).split({})", "default({}, {})"),
        *(f"{name}({{}})" for name in ("abs", "len", "str", "int", "float", "sqrt", "max", "sum", "round")),
    ]
    return st.builds(lambda form, *parts: form.format(*parts), st.sampled_from(forms), inner, inner, inner)


TEXTS = st.recursive(
    st.sampled_from(["a", "b", "a", "0", "2", "-1.5", "'x'", "True", "None"]), _compound, max_leaves=12
)
VALUES = st.sampled_from(
    [0, 1, -3, 2.5, 1e308, float("nan"), None, True, "", "x", "7", [1, None], {"x": 1}, Unknown("")]
)


@settings(max_examples=400)
@given(TEXTS, st.lists(st.dictionaries(st.sampled_from("ab"), VALUES), min_size=4, max_size=4))
def test_the_compiled_form_equals_the_reference_or_raises(text, scopes):
    try:
        tree = parse_expression(text, NAMES).tree
    except InputError:
        return
    fast = compile_tree(tree)
    for values in scopes:
        expected = reference.evaluate(tree, values)
        try:
            found = fast(values)
        except Exception:
            continue
        assert repr(found) == repr(expected)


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
