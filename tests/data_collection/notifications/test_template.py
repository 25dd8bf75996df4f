import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_collection.notifications.markup import escape_for
from data_collection.notifications.template import check_template, fill, look_up
from infrastructure.errors import InputError

FACTS = {
    "device": "r7",
    "values": {"volts": 11.234, "ok": False, "cells": [3, 4], "state": "{device}\r\nBcc: x"},
}


def render(template):
    check_template(template)
    return fill(template, look_up(template, FACTS))


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{device}: {values.volts:.1f} V", "r7: 11.2 V"),
        ("{ device } {values.ok} {values.cells[1]}", "r7 false 4"),
        ('{{"who": "{device}"}}', '{"who": "r7"}'),
        ("[{values.missing}{metadata.where}]", "[]"),
        ("{device:.1f}", "r7"),
        ("{values.state}", "{device}  Bcc: x"),
        ("[{values.__class__}{values.volts.real}{values.keys}]", "[]"),
    ],
)
def test_placeholders_are_filled_from_plain_data_only(template, text):
    assert render(template) == text


def test_a_long_value_is_cut():
    assert look_up("{device}", {"device": "x" * 10_000}) == {"device": "x" * 300 + "..."}


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{devcie}", 'Did you mean "device"?'),
        ("{temp}", "For a variable, write {values.temp}"),
        ("{}", "is not a placeholder"),
        ("{device!r}", "is not a placeholder"),
        ("{device.__class__}", "only values and metadata have fields"),
        ("{device:>999999999}", "the only format is a number of decimals"),
        ("Hot: {device", 'The "{" at character 6 has no partner'),
        ("{{ device }}", "Write {device}, not {{ device }}"),
        ("x" * 2001, "at most 2,000 characters"),
    ],
)
def test_a_wrong_template_is_refused_with_its_cause(template, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        check_template(template)


@given(
    st.lists(st.sampled_from(["{", "}", "values", "device", ".", "volts", ":", ".1f", "[0]", " "])).map(
        "".join
    )
)
def test_filling_never_fails_whatever_is_stored(template):
    assert "\n" not in fill(template, look_up(template, FACTS))


@pytest.mark.parametrize(
    ("scheme", "sends_markdown", "escaped"),
    [
        ("discord", False, "@|everyone \\*a\\* [b]|(c) truck_7"),
        ("slack", False, "@|everyone *a* [b]|(c) truck_7"),
        ("workflow", True, "@|everyone *a* [b]|(c) truck_7"),
        ("twilio", False, "@everyone *a* [b](c) truck_7"),
    ],
)
def test_a_value_is_defused_only_where_the_service_would_act_on_it(scheme, sends_markdown, escaped):
    found = escape_for({scheme}, sends_markdown)("@everyone *a* [b](c) truck_7")
    assert found == escaped.replace("|", "\N{ZERO WIDTH SPACE}")
