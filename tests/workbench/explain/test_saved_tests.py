"""What is said and saved of a rule with a misspelt field, or of a silence."""

import pytest

from infrastructure.times import to_iso
from tests.workbench.replay.past import at
from workbench.backtest.running import run_backtest
from workbench.rule_tests.reading import read_tests
from workbench.rules.yaml_reader import parse_yaml


def ask(client, seconds, **more):
    return client.get(
        "/admin/explain/", {"trigger": "low", "device": "r1", "at": to_iso(at(seconds)), **more}
    )


def events_of(text):
    (test,) = read_tests(parse_yaml(text, "test.yaml"))
    return list(run_backtest(test.rules, test.messages, test.until).records.events())


def test_the_test_of_a_misspelt_field_proves_the_mended_rule(past, admin_client):
    past.trigger(variables={"volts": "/m.vlots"})
    past.volts({0: 12, 10: 10.5})
    saved = ask(admin_client, 10, test=1).text
    assert not events_of(saved) and len(events_of(saved.replace("vlots", "volts"))) == 1


@pytest.mark.parametrize("field", ["volts", "vlots"])
@pytest.mark.parametrize("seconds", [100, 3000, 100_000])
def test_a_silence_is_saved_however_long_it_has_lasted(past, admin_client, field, seconds):
    past.trigger("", silence="1m", variables={"volts": f"/m.{field}"})
    past.volts({0: 12, 10: 12})
    past.wait_until(seconds + 1)
    if "Save as a rule test" in ask(admin_client, seconds).text or field == "volts":
        saved = ask(admin_client, seconds, test=1)
        assert "yaml" in saved["Content-Type"], saved.context["mistake"]
        assert len(events_of(saved.text.replace("vlots", "volts"))) == 1


def test_a_misspelt_field_in_clear_gets_a_hint(past, admin_client):
    past.trigger(variables={"volts": "/m.volts", "amps": "/m.curent"}, clear="amps < 1")
    past.send(0, volts=10, current=5)
    past.send(10, volts=12, current=0)
    assert "Did you mean <code>current</code>?" in ask(admin_client, 10).text
    assert "Did you mean &quot;current&quot;?" in admin_client.get("/admin/").text
