import pytest

from infrastructure.errors import InputError
from infrastructure.outbox.secret_headers import check_headers, expand_headers


def test_a_value_may_come_from_the_environment_and_is_not_expanded_again(monkeypatch):
    monkeypatch.setenv("TIDEGATE_SECRET_A", "${TIDEGATE_SECRET_B}")
    monkeypatch.setenv("TIDEGATE_SECRET_B", "b\n")
    headers = {"A": "Bearer ${TIDEGATE_SECRET_A}", "B": "$TIDEGATE_SECRET_B", "C": "pa$word"}
    assert expand_headers(headers) == {"A": "Bearer ${TIDEGATE_SECRET_B}", "B": "b", "C": "pa$word"}


@pytest.mark.parametrize("check", [check_headers, expand_headers])
@pytest.mark.parametrize("name", ["DATABASE_URL", "DJANGO_SECRET_KEY", "TIDEGATE_ADMIN_PASSWORD", ""])
def test_no_other_variable_can_be_read(check, name):
    with pytest.raises(InputError, match="start with TIDEGATE_SECRET_"):
        check({"X-Key": f"${{{name}}}"})


@pytest.mark.parametrize(
    "headers",
    [["hunter2"], {"X-Key": "hunter2\r\nX-More: 1"}, {"X Key": "hunter2"}, {"HOST": "hunter2"}, {"X-Key": 7}],
)
def test_a_malformed_header_is_refused_without_repeating_its_value(headers):
    with pytest.raises(InputError) as mistake:
        check_headers(headers)
    assert "hunter2" not in str(mistake.value)
