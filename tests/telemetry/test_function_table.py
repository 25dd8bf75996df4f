from pathlib import Path

import pytest
from django.template.loader import render_to_string
from django.utils.html import escape

from infrastructure.errors import InputError
from telemetry.expressions import Kind, parse_expression
from telemetry.expressions.functions import FUNCTIONS

MANUAL = Path(__file__).parents[2] / "docs/triggers.md"


def table_of(kind):
    rows = (f"| `{one.signature}` | {one.help} |\n" for one in FUNCTIONS.values() if one.kind is kind)
    return "| function | gives |\n|---|---|\n" + "".join(rows)


def test_each_signature_is_a_call_that_is_accepted():
    names = ["x", "y", "c", "v", "list", "digits", "base", "lat", "lon", "lat1", "lon1", "lat2", "lon2"]
    for function in FUNCTIONS.values():
        call = function.signature.replace("...", "y").replace("[", "").replace("]", "")
        assert parse_expression(call, names).uses(function.kind)


def test_the_editors_help_has_every_function():
    page = render_to_string("editor/functions.html")
    assert all(f"<code>{escape(one.signature)}</code>" in page for one in FUNCTIONS.values())
    assert "`" not in page


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("sqr", "sqrt"),
        ("mean", "mean_over"),
        ("Sin", "sin"),
        ("stdev_over", "stddev_over"),
        ("avg", "mean_over"),
        ("ln", ""),
    ],
)
def test_an_unknown_function_lists_those_that_exist(name, meant):
    with pytest.raises(InputError) as refused:
        parse_expression(f"{name}(x)", ["x"])
    hint = f' Did you mean "{meant}"?' if meant else ""
    assert f"not a function.{hint} There are: {', '.join(FUNCTIONS)}." in refused.value.message


@pytest.mark.parametrize("kind", Kind)
def test_the_manual_lists_the_functions_of_the_table(kind):
    assert f"{table_of(kind)}\n" in f"{MANUAL.read_text()}\n", f"docs/triggers.md needs:\n{table_of(kind)}"
