"""`a > 80 & a < 200` is refused by every way in, but one that is stored runs on."""

import pytest
from django.core.exceptions import ValidationError
from django.db.models import QuerySet

from data_collection.factories.factories import TriggerFactory
from data_collection.loading import load_triggers
from data_collection.models import Trigger
from infrastructure.errors import InputError
from tests.workbench.editor.forms import FORM, change_url
from workbench.rules.reader import read_rules_file

WRONG = "value > 80 & value < 200"
RIGHT = "(value > 80) & (value < 200)"
ADVICE = "or put each comparison in brackets"


@pytest.fixture
def stored(db):
    trigger = TriggerFactory(key="band")
    QuerySet(Trigger).update(condition=WRONG)  # past validation, as 0.1.0 left it
    trigger.refresh_from_db()
    trigger.keep_version()
    return trigger


@pytest.mark.parametrize("setting", ["condition", "clear"])
def test_the_model_refuses_it(db, setting):
    with pytest.raises(ValidationError) as refused:
        TriggerFactory(**{setting: WRONG})
    assert ADVICE in refused.value.message_dict[setting][0]


def test_the_api_refuses_it(api):
    url = f"/api/triggers/{TriggerFactory().pk}/"
    answer = api.patch(url, {"condition": WRONG}, format="json")
    assert (answer.status_code, ADVICE in answer.text) == (400, True)
    assert api.patch(url, {"condition": RIGHT}, format="json").status_code == 200


def test_the_editor_refuses_it(admin_client):
    answer = admin_client.post("/admin/editor/check/", FORM | {"condition": "volts > 8 & volts < 11"})
    assert ADVICE in answer.json()["errors"]["condition"]


def test_a_rules_file_is_refused_at_its_line(tmp_path):
    path = tmp_path / "rules.yaml"
    path.write_text(f"triggers:\n  - key: band\n    variables: {{value: /m.v}}\n    condition: {WRONG}\n")
    with pytest.raises(InputError, match=f"rules.yaml:4.*{ADVICE}"):
        read_rules_file(path)


def test_a_stored_one_runs_and_can_be_switched_off_but_not_changed_to_another(stored):
    [rule] = load_triggers()
    assert rule.condition.truth({"value": 20}) is True
    assert Trigger.objects.update(is_active=False) == 1
    with pytest.raises(ValidationError, match=ADVICE):
        Trigger.objects.update(condition=WRONG.replace("80", "90"))


@pytest.mark.parametrize("page", [lambda trigger: "/admin/", change_url], ids=["home", "its own"])
def test_a_stored_one_is_a_problem_until_it_is_put_right(admin_client, stored, page):
    text = admin_client.get(page(stored)).text
    assert "may fire wrongly" in text and ADVICE in text
    Trigger.objects.update(condition=RIGHT)
    assert "may fire wrongly" not in admin_client.get(page(stored)).text
