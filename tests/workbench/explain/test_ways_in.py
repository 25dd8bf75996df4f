import json

import pytest
from django.core.management import call_command
from django.utils.html import strip_tags

from data_collection.factories.factories import EventFactory, RequestedDataFactory
from data_collection.models import Event
from infrastructure.errors import InputError
from telemetry.history.models import StoredChunk
from workbench.replay.budget import replay_budget

MARKUP = "<img src=x>"
QUESTION = {"trigger": "low", "device": "r1", "at": "2026-01-05 10:00:15"}


@pytest.fixture
def dip(past):
    past.trigger(hold="30s")
    past.volts({0: 12, 10: 10.5, 32: 12.1})


def test_the_api_answers_a_read_token(dip, api_with):
    answer = api_with("read").get("/api/explain/", QUESTION | {"test": "true"}).json()
    assert (answer["reason"], answer["at"], answer["also"]) == ("hold", "2026-01-05T10:00:15Z", [])
    assert answer["parts"] == [
        {"text": "volts < 11", "result": True, "values": {"volts": 10.5}, "details": "volts = 10.5"}
    ]
    assert "expect: []" in answer["rule_test"]


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("trigger", "lwo", 'Did you mean "low"?'),
        ("at", "noon", "is not a time"),
        ("at", "2200-01-01", "future"),
    ],
)
def test_a_bad_question_is_refused_by_name(dip, api, admin_client, name, given, message):
    refused = api.get("/api/explain/", QUESTION | {name: given})
    assert refused.status_code == 400 and message in refused.json()[name][0]
    assert message.split('"')[0] in admin_client.get("/admin/explain/", QUESTION | {name: given}).text


def test_a_third_replay_is_turned_away(dip, api):
    with replay_budget(), replay_budget():
        assert api.get("/api/explain/", QUESTION).status_code == 429
    assert api.get("/api/explain/", QUESTION).status_code == 200


def test_the_command_saves_a_test_that_runs(dip, capsys, tmp_path, monkeypatch):
    monkeypatch.setattr("workbench.management.commands.explain.prepare_database", lambda: None)
    arguments = ["explain", "low", "--at", QUESTION["at"]]
    call_command(*arguments, "--save-test", tmp_path / "test.yaml")
    assert "true for 22 s of the 30 s hold" in capsys.readouterr().out
    call_command("test", tmp_path / "test.yaml")
    assert "1 passed" in capsys.readouterr().out
    with pytest.raises(InputError, match="File exists"):
        call_command(*arguments, "--format", "json", "--save-test", tmp_path / "test.yaml")
    assert json.loads(capsys.readouterr().out)["device"] == "r1"


def test_an_event_is_explained_by_the_version_that_fired_it(past, admin_client):
    hook = RequestedDataFactory(destination_url="https://example.org/hook", payload={})
    trigger = past.trigger("volts < 11 and prev(volts) > 12", fire="once", requested_dataset=[hook])
    past.volts({0: 12.5, 10: 10.5, 20: 10})
    trigger.condition = "volts < 1"
    trigger.save()
    url = f"/admin/events/{Event.objects.get().pk}/"
    page, replay = admin_client.get(url).text, admin_client.get(f"{url}replay/").text
    assert "https://example.org/&lt;hidden&gt;" in page and "The trigger has changed since" in page
    assert "volts = 10.5" in page and "prev(volts) = 12.5" in replay
    assert "It ended when prev(volts) &gt; 12 was false" in strip_tags(replay)
    assert '"fired": "2026-01-05T10:00:10Z"' in admin_client.get(f"{url}replay/?test=1").text

    trigger.delete()
    StoredChunk.objects.all().delete()
    assert "low (deleted)" in admin_client.get(url).text
    replay = admin_client.get(f"{url}replay/").text
    assert "volts = 10.5" in replay and "not on record" in replay and "no chart" in replay


def test_an_event_entered_by_hand_has_a_page(admin_client):
    assert "Entered by hand" in admin_client.get(f"/admin/events/{EventFactory(trigger=None).pk}/").text


def test_markup_stays_text(past, client, user_with):
    client.force_login(user_with("viewer"))
    data = RequestedDataFactory(destination_url="$EVENT$", payload={MARKUP: f"/{MARKUP}.{MARKUP}"})
    variables = {"v": f"/{MARKUP}.{MARKUP}"}
    past.trigger(
        f"v == '{MARKUP}'", variables=variables, name=MARKUP, event_type=MARKUP, requested_dataset=[data]
    )
    past.send(0, f"/{MARKUP}", MARKUP, **{MARKUP: MARKUP})
    past.send(10, f"/{MARKUP}", MARKUP, **{MARKUP: f"`{MARKUP}`"})
    event = f"/admin/events/{Event.objects.get().pk}/"
    questions = [
        QUESTION | {"device": MARKUP},
        QUESTION | {"device": f"{MARKUP}2"},
        dict.fromkeys(QUESTION, MARKUP),
    ]
    for page in [
        client.get(event),
        client.get(f"{event}replay/"),
        *(client.get("/admin/explain/", q) for q in questions),
    ]:
        assert MARKUP not in page.text and "&lt;img src=x&gt;" in page.text


def test_a_login_without_a_role_sees_nothing(dip, client, django_user_model):
    client.force_login(django_user_model.objects.create_user("nobody", is_staff=True))
    for url in (
        "explain/",
        "events/1/",
        "events/1/replay/",
        "editor/fields/",
        "data_collection/trigger/1/change/",
    ):
        assert client.get(f"/admin/{url}").status_code == 403
