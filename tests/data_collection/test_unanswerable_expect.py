import pytest

from data_collection.trigger_rule import build_trigger
from infrastructure.errors import InputError

VARIABLES = {"sent": "/command.id", "codes": "/ack.codes", "limit": "$DEVICE$.limit"}


def trigger(expect):
    return build_trigger("k", VARIABLES, condition="sent > 0", expect=expect, within="5s")


@pytest.mark.parametrize("expect", ["True", "limit > 0"])
def test_an_expect_that_no_message_can_meet_is_refused(expect):
    with pytest.raises(InputError, match="must read a field of the answer"):
        trigger(expect)


def test_one_field_beside_an_attribute_is_enough():
    assert trigger("any(code > limit for code in codes)").expect
