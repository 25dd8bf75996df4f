"""`expect`, `match` and `per`, by every way in."""

import pytest
from django.core.exceptions import ValidationError

from data_collection.factories.factories import TriggerFactory, ZoneFactory
from data_collection.loading import load_triggers
from data_collection.models import Trigger
from data_collection.trigger_rule import build_trigger
from infrastructure.errors import InputError
from tests.workbench.editor.forms import ADD, SWITCHES, change_url, form_of
from tests.workbench.rules.test_applying import apply
from tests.workbench.rules.test_reader import read
from workbench.explain.versions import versions_of
from workbench.replay.wording import rule_in_words
from workbench.rules.exporting import export_rules

pytestmark = pytest.mark.django_db

VARIABLES = {"sent": "/command.id", "answered": "/ack.id", "ok": "/ack.ok"}
WAIT = {"condition": "sent > 0", "expect": "ok", "within": "5s", "match": ["sent", "answered"]}
RULES = """\
triggers:
- key: unanswered
  variables: {sent: /command.id, answered: /ack.id, ok: /ack.ok}
  condition: sent > 0
  expect: ok
  within: 5s
  match: [sent, answered]
- {key: down, variables: {up: /m.up}, condition: fleet_count(not up) > 3, per: site}
"""


def test_a_file_its_export_the_cacher_and_the_versions_agree():
    apply(RULES)
    wait, group = rules = read(RULES).rules.triggers
    assert (wait.expect.text, wait.match, group.per) == ("ok", ("sent", "answered"), "site")
    assert load_triggers() == rules
    assert read(export_rules()).rules.triggers == (group, wait)
    assert [versions_of(trigger)[-1].rule for trigger in Trigger.objects.all()] == [group, wait]
    assert apply(RULES) == apply(export_rules()) == []

    assert len(apply(RULES.replace("  match: [sent, answered]\n", "").replace(", per: site", ""))) == 2
    assert [(rule.match, rule.per, rule.version) for rule in load_triggers()] == [((), "", 2)] * 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("answered]", "anwsered]", 'yaml:7: .* Did you mean "answered"'),
        ("[sent, answered]", "sent", "yaml:7: .* names two variables"),
        ("expect: ok", "expect: okay", 'yaml:5: .* Did you mean "ok"'),
        ("fleet_count(not up)", "up", "yaml:8: .* has per"),
    ],
)
def test_a_mistake_in_a_file_has_its_line(old, new, message):
    with pytest.raises(InputError, match=message):
        read(RULES.replace(old, new))


def test_the_api_reads_and_changes_them(api):
    url = f"/api/triggers/{TriggerFactory(variables=VARIABLES, **WAIT).pk}/"
    assert api.get(url).json().items() >= (WAIT | {"per": "", "fire": ""}).items()
    assert "match" in api.patch(url, {"match": "sent"}, format="json").json()
    assert api.patch(url, {"match": []}, format="json").json()["version"] == 2


def test_a_zone_that_is_expected_cannot_be_deleted():
    zone = ZoneFactory(name="dock")
    TriggerFactory(variables=VARIABLES, **WAIT | {"expect": "inside(ok, ok, 'dock')"})
    with pytest.raises(ValidationError, match="is used by trigger"):
        zone.delete()


@pytest.mark.parametrize("match", ["sent, answered", "sent answered", '["sent","answered"]'])
def test_the_editor_saves_a_wait_and_opens_it_unchanged(admin_client, match):
    rows = {"variable-name": [*VARIABLES], "variable-source": [*VARIABLES.values()]}
    admin_client.post(ADD, SWITCHES | rows | WAIT | {"key": "unanswered", "match": match})
    trigger = Trigger.objects.get()
    assert trigger.to_rule() == read(RULES).rules.triggers[0]
    assert 'value="sent, answered"' in admin_client.get(change_url(trigger)).text
    assert admin_client.post(change_url(trigger), form_of(trigger)).status_code == 302
    assert Trigger.objects.get().version == 1


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (WAIT, "`ok` does not follow within 5 s. An answer counts only if its `answered` equals the `sent`"),
        (
            {"condition": "mean_over(sent, '90s') > 1"},
            "Ends when that is no longer so. Looks back 1 min 30 s, so",
        ),
        (
            {"condition": "since(ok) >= 60 and not sent", "hold": "5s", "clear": "min_over(sent, '1m') > 2"},
            "Fires when the time since `ok` was true is at least 60 s and `not sent` is true, and stays so for 5 s. "
            "Ends when the least `sent` over 1 min is over 2.",
        ),
        (
            {"condition": "sent < fleet_min(ok)"},
            "on every message at which `sent` is under the devices' least `ok`.",
        ),
        ({"condition": "ever(ok, '1s') or always(ok, '1m')"}, "Looks back up to 1 min, so"),
        ({"condition": "fleet_count(ok) < 3"}, "Judges the whole fleet as one."),
        ({"condition": "fleet_count(ok) < 3", "per": "site"}, "Judges the devices of each `site` as one."),
        (
            {"condition": "sent > fleet_mean(sent)", "per": "site"},
            "each device with those of the same `site`.",
        ),
    ],
)
def test_the_sentence(given, words):
    assert words in rule_in_words(build_trigger("t", VARIABLES, **given))
