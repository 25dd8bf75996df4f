import pytest

from data_collection.factories.factories import RequestedDataFactory, TriggerFactory
from data_collection.models import ConditionVariable, EventType, RequestedData, Trigger
from tests.workbench.editor.forms import ADD, FORM, change_url, form_of


def check(client, **changes):
    return client.post("/admin/editor/check/", FORM | changes).json()


def test_a_trigger_is_saved_with_all_its_parts_as_one_version_by_its_author(client, user_with):
    client.force_login(user_with("editor"))
    data = {
        "data-destination_url": ["$EVENT$", "https://example.org/"],
        "data-payload": ['{"v": "/m.volts"}', ""],
        "data-headers": ["", "X-Key: a:b\r\n"],
    }
    saved = client.post(ADD, FORM | data | {"hold": "30s", "event_type": "battery", "level": "error"})
    trigger = Trigger.objects.get()
    assert saved["Location"] == change_url(trigger)
    assert list(trigger.versions.values_list("version", "changed_by")) == [(1, "editor")]
    rule = trigger.to_rule()
    assert (rule.hold, str(rule.variables["volts"]), trigger.event_type.level) == (
        30 * 10**9,
        "/m.volts",
        "error",
    )
    assert [row.secret_headers for row in RequestedData.objects.order_by("id")] == [{}, {"X-Key": "a:b"}]
    assert "a:b" not in client.get(change_url(trigger)).text


def test_saving_what_was_opened_changes_nothing(admin_client):
    hook = RequestedDataFactory(destination_url="https://example.org/", secret_headers={"X-Key": "hush"})
    trigger = TriggerFactory(
        hold="1m", clear_hold="5s", cooldown="1h", max_age="2m", requested_dataset=[hook]
    )
    EventType.objects.update(level="critical")
    assert admin_client.post(change_url(trigger), form_of(trigger)).status_code == 302
    assert Trigger.objects.get().version == trigger.version
    assert RequestedData.objects.get().secret_headers == {"X-Key": "hush"}
    assert EventType.objects.get().level == "critical"


def test_parts_that_another_trigger_uses_are_copied_and_its_own_are_edited(admin_client):
    shared, own = (RequestedDataFactory(destination_url="$EVENT$", payload={"n": 1}) for _ in range(2))
    trigger = TriggerFactory(variables={"v": "/m.v"}, condition="v", requested_dataset=[shared, own])
    other = TriggerFactory(variables={"v": "/m.v"}, condition="v", requested_dataset=[shared])
    other.condition_variables.set(trigger.condition_variables.all())
    before = other.definition()
    changes = {"variable-source": ["/m.w"], "data-payload": ['{"m": 2}', '{"n": true}']}
    admin_client.post(change_url(trigger), form_of(trigger) | changes)
    assert Trigger.objects.get(pk=other.pk).definition() == before
    assert RequestedData.objects.get(pk=own.pk).payload["n"] is True
    assert trigger.versions.count() == 2
    assert trigger.versions.first().definition["variables"] == {"v": "/m.w"}


def test_a_secret_does_not_follow_to_another_url(admin_client):
    hook = RequestedDataFactory(destination_url="https://example.org/", secret_headers={"X-Key": "hush"})
    borrowed = {"data-id": [hook.pk], "data-destination_url": ["https://example.net/"]}
    assert "Enter them again" in admin_client.post(ADD, FORM | borrowed).context["errors"]["data-0-headers"]
    admin_client.post(ADD, FORM | borrowed | {"data-header_action": ["remove"]})
    assert Trigger.objects.get().requested_dataset.get().secret_headers == {}


@pytest.mark.parametrize("role", ["viewer", "operator"])
def test_only_an_editor_saves(client, user_with, role):
    client.force_login(user_with(role))
    trigger = TriggerFactory()
    assert "Saving them needs the editor role" in client.get(change_url(trigger)).text
    assert client.post(change_url(trigger), form_of(trigger)).status_code == 403
    assert client.post(ADD, FORM).status_code == 403


@pytest.mark.parametrize(
    ("changes", "name", "message"),
    [
        ({"condition": "vlots < 11"}, "condition", 'Did you mean "volts"?'),
        ({"condition": "inside(volts, volts, 'yard')"}, "condition", 'zone "yard", which does not exist'),
        ({"condition": ""}, "condition", "needs a condition"),
        ({"hold": "soon"}, "hold", "is not a duration"),
        ({"hold": "1m", "fire": "every"}, "fire", "one event per episode"),
        ({"count": "3"}, "count", "needs both count and within"),
        ({"count": "²"}, "count", "whole number"),
        ({"key": "a b"}, "key", "cannot be a key"),
        ({"key": "a\0"}, "key", "NUL"),
        ({"name": "n" * 201}, "name", "at most 200"),
        ({"level": "loud"}, "level", "not a valid choice"),
        ({"variable-source": ["volts"]}, "variable-0-source", "names no field"),
        (
            {"variable-name": ["volts", "volts"], "variable-source": ["/m.a", "/m.b"]},
            "variable-1-name",
            "Two",
        ),
        ({"variable-name": ["v"] * 201}, "form", "up to 200 variables"),
        ({"data-destination_url": ["EVENT"]}, "data-0-destination_url", "is not a destination"),
        ({"data-destination_url": ["$EVENT$"], "data-payload": ["{a"]}, "data-0-payload", "line 1, column 2"),
        (
            {"data-destination_url": ["$EVENT$"], "data-payload": ["[" * 10**5]},
            "data-0-payload",
            "too deeply",
        ),
        (
            {"data-destination_url": ["$EVENT$"], "data-payload": ['{"a": "b"}']},
            "data-0-payload",
            "in brackets",
        ),
    ],
)
def test_a_mistake_shows_at_its_input_while_typing_and_stops_the_save(admin_client, changes, name, message):
    assert message in check(admin_client, **changes)["errors"][name]
    assert message in admin_client.post(ADD, FORM | changes).context["errors"][name]
    assert not (Trigger.objects.exists() or ConditionVariable.objects.exists())


def test_fields_are_offered_and_a_misspelt_one_is_remarked_on(past, admin_client):
    past.send(0, voltage=11.73, battery={"Cell 1": True})
    offers = {one["source"]: one for one in admin_client.get("/admin/editor/fields/").json()["fields"]}
    assert offers["/m.voltage"]["about"] == "float, such as 11.73"
    assert offers["/m.battery.Cell 1"]["name"] == "cell_1"
    assert "/tidegate/events.trigger" in offers and "/m.battery" not in offers
    answer = check(admin_client)
    assert answer["errors"] == {}
    assert answer["remarks"]["variable-0-source"] == [
        False,
        '"volts" has not been seen on /m. Did you mean "voltage"?',
    ]
    draft = admin_client.get(ADD, {"topic": "/m", "field": "voltage"}).context["draft"]
    assert (draft.variables[0].source, draft.texts["condition"]) == ("/m.voltage", "voltage > 12")


def test_copying_shared_requested_data_leaves_the_last_word_with_the_last(admin_client):
    shared, own = (RequestedDataFactory(payload={"n": n}) for n in (1, 2))
    trigger, _ = TriggerFactory(requested_dataset=[shared, own]), TriggerFactory(requested_dataset=[shared])
    admin_client.post(change_url(trigger), form_of(trigger) | {"data-payload": ['{"n": 3}', '{"n": 2}']})
    saved = Trigger.objects.get(pk=trigger.pk).definition()["requested_data"]
    assert [data["payload"] for data in saved] == [{"n": 3}, {"n": 2}]
