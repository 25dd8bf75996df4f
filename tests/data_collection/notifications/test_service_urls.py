import pytest

from data_collection.notifications.service_urls import check_service
from infrastructure.errors import InputError
from infrastructure.outbox import addresses


def refusal(url):
    with pytest.raises(InputError) as caught:
        check_service(url)
    assert "hunter2" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("json://localhost:9/hunter2", "JSON"),
        ("MAILTOS://me:hunter2@example.org", "E-Mail"),
        ("https://hooks.slack.com/services/T1/B1/hunter2", "Slack"),
        ("slack://${TIDEGATE_SECRET_UNSET}", "from the environment"),
    ],
)
def test_a_url_is_shown_by_its_service(url, name):
    assert check_service(url)[0] == name


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("slak://hunter2", 'Did you mean "slack"?'),
        ("hunter2", "not a whole apprise URL"),
        ("https://example.org/hunter2", "for a plain webhook, jsons://"),
        ("twilio://hunter2", "a part is missing or malformed"),
        ("SYSLOG://", "acts on the machine that runs Tidegate"),
        ("dbus://${TIDEGATE_SECRET_UNSET}", "acts on the machine that runs Tidegate"),
        ("slack://T1/B1/hunter2?Template=notes.json", 'The option "template" makes apprise read a file'),
        ("json://localhost/${DATABASE_URL}", "start with TIDEGATE_SECRET_"),
    ],
)
def test_a_wrong_url_is_refused_with_its_cause_and_is_not_repeated(url, cause, caplog):
    assert cause in refusal(url)
    assert "hunter2" not in caplog.text


def test_the_environment_gets_no_more_rights_and_is_not_repeated(monkeypatch):
    monkeypatch.setenv("TIDEGATE_SECRET_A", "syslog://")
    monkeypatch.setenv("TIDEGATE_SECRET_B", "hunter2")
    assert "acts on the machine" in refusal("${TIDEGATE_SECRET_A}")
    assert "not a whole apprise URL" in refusal("${TIDEGATE_SECRET_B}://localhost")


@pytest.mark.parametrize(
    "url", ["json://127.0.0.1", "json://[::1]:9", "mailto://me:hunter2@example.org?smtp=127.0.0.1"]
)
def test_a_forbidden_address_is_refused_on_saving(url, monkeypatch):
    monkeypatch.setattr(addresses, "is_forbidden", lambda address: True)  # loopback stands in for one
    assert "link-local" in refusal(url)
