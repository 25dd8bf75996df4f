import re

import pytest
from django.contrib import admin
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils import timezone

from data_collection.deleting import request_deletion
from data_collection.factories import factories
from data_collection.models import ConditionVariable, Event, RequestedData, Trigger
from telemetry.models import Device, LastValues, RejectedMessage, Topic

MARKUP = "<img src=x>"
BASE = "/admin/data_collection"


@pytest.fixture
def one_of_each(db):
    data = factories.RequestedDataFactory(
        name=MARKUP,
        destination_url="https://example.org/",
        payload={MARKUP: f"[{MARKUP}]"},
        secret_headers={"X-Key": "hush"},
    )
    trigger = factories.TriggerFactory(
        name=MARKUP,
        variables={"a": f"/t.{MARKUP}"},
        condition=f"a == '{MARKUP}'",
        event_type=MARKUP,
        requested_dataset=[data],
    )
    Trigger.objects.update(last_error=MARKUP, load_error=MARKUP)
    factories.EventFactory(
        trigger=trigger,
        device=MARKUP,
        values={"a": MARKUP},
        metadata={MARKUP: 1},
        origin_generator=MARKUP,
        origin_run=1,
    )
    request_deletion({"device": MARKUP}, MARKUP)
    factories.PoseFactory(entity=MARKUP, pose_source__name=MARKUP)
    factories.TopicFactory(name=MARKUP)
    factories.DeviceFactory(name=MARKUP, attributes={MARKUP: MARKUP}, expected_on=[MARKUP])
    factories.ZoneFactory(name=MARKUP)
    factories.ScheduleFactory(name=MARKUP)
    factories.TrialFactory(campaign__name=MARKUP, scenario__name=MARKUP)
    RejectedMessage.objects.create(topic=MARKUP, received=timezone.now(), reason=MARKUP, payload=MARKUP)
    LastValues.objects.create(topic=MARKUP, device=MARKUP, received=1, time=1, values=f'{{"a": "{MARKUP}"}}')


@pytest.mark.parametrize("role", ["editor", "viewer"])
def test_every_page_opens_with_markup_as_text_and_no_secret(client, user_with, one_of_each, role):
    client.force_login(user_with(role))
    models = [
        model for model in admin.site._registry if model._meta.app_label in ("data_collection", "telemetry")
    ]
    assert len(models) >= 13
    for model in models:
        name = f"admin:{model._meta.app_label}_{model._meta.model_name}"
        for url in (reverse(f"{name}_changelist"), reverse(f"{name}_change", args=[model.objects.get().pk])):
            response = client.get(url)
            assert response.status_code == 200, url
            assert MARKUP not in response.text and "hush" not in response.text, url


def test_the_event_list_never_counts(admin_client, one_of_each):
    with CaptureQueriesContext(connection) as queries:
        assert admin_client.get(f"{BASE}/event/", {"device": MARKUP}).context["cl"].result_list
        assert not admin_client.get(f"{BASE}/event/", {"trigger_key": "other"}).context["cl"].result_list
    assert not [query for query in queries if re.search(r'COUNT\(.*"data_collection_event"', query["sql"])]


def test_switching_a_trigger_off_is_a_version_with_its_author(admin_client):
    trigger = factories.TriggerFactory()
    admin_client.post(f"{BASE}/trigger/", {"action": "switch_off", "_selected_action": [trigger.pk]})
    latest = trigger.versions.first()
    assert (latest.version, latest.changed_by) == (2, "admin")
    assert "is_active: true → false" in admin_client.get(f"{BASE}/triggerversion/{latest.pk}/change/").text


def test_deleting_a_variable_in_use_says_which_trigger_needs_it(admin_client):
    variable = factories.TriggerFactory(key="hot").condition_variables.get()
    response = admin_client.post(f"{BASE}/conditionvariable/{variable.pk}/delete/", {"post": "yes"})
    assert "trigger &quot;hot&quot;" in response.text
    assert ConditionVariable.objects.exists()


def test_secret_headers_are_kept_replaced_and_removed(admin_client):
    form = {"name": "hook", "destination_url": "https://example.org/", "payload": ""}
    admin_client.post(f"{BASE}/requesteddata/add/", form | {"new_headers": "Authorization: Bearer a:b\r\n"})
    url = f"{BASE}/requesteddata/{RequestedData.objects.get().pk}/change/"

    def headers_after(change):
        admin_client.post(url, form | change)
        return RequestedData.objects.get().secret_headers

    assert headers_after({"name": "renamed"}) == {"Authorization": "Bearer a:b"}
    assert (
        "Enter them again" in admin_client.post(url, form | {"destination_url": "https://example.net/"}).text
    )
    assert headers_after({"new_headers": "X-Key: new"}) == {"X-Key": "new"}
    assert headers_after({"remove_headers": "on"}) == {}


def test_a_devices_topics_are_typed_one_on_each_line(admin_client):
    form = {"name": "truck7", "attributes": ""}
    admin_client.post("/admin/telemetry/device/add/", form | {"expected_on": "temp\r\n\r\n/door"})
    device = Device.objects.get(attributes={})
    assert device.expected_on == ["/temp", "/door"]
    url = f"/admin/telemetry/device/{device.pk}/change/"
    assert "/temp\n/door" in admin_client.get(url).text
    admin_client.post(url, form | {"expected_on": ""})
    assert Device.objects.get().expected_on == []


def test_a_topics_page_suggests_a_max_delay(admin_client):
    topic = factories.TopicFactory()
    Topic.objects.update(longest_lag=50 * 60 * 10**9)
    assert "set max delay to 55m" in admin_client.get(f"/admin/telemetry/topic/{topic.pk}/change/").text


def test_in_a_browser_an_event_is_opened_from_the_list_noted_and_acknowledged(admin_page, live_server):
    factories.EventFactory(trigger=factories.TriggerFactory(key="low"), device="r1", is_open=True)
    page = admin_page
    page.goto(f"{live_server.url}{BASE}/event/")
    page.get_by_role("link", name="low", exact=True).click()
    page.get_by_label("Note").fill("Swapped the battery.")
    page.get_by_role("button", name="Acknowledge").click()
    page.get_by_text("Acknowledged by admin").wait_for()
    assert list(Event.objects.values_list("note", "acknowledged_by", "is_open")) == [
        ("Swapped the battery.", "admin", True)
    ]


@pytest.mark.parametrize(
    "page",
    [
        "data_collection/requesteddata/?secret_headers__icontains=hu",
        "data_collection/requesteddata/?secret_headers__X-Key__startswith=hu",
        "data_collection/trigger/?requested_dataset__secret_headers__icontains=hu",
        "streams/stream/?forward_credentials__startswith=hu",
    ],
)
def test_no_list_can_be_filtered_by_a_secret(admin_client, page):
    assert admin_client.get(f"/admin/{page}").status_code == 400


@pytest.mark.parametrize("day", ["0026-01-05", "9999-12-31"])
def test_a_time_that_no_rules_file_or_replay_could_hold_is_refused(admin_client, day):
    form = {"device": "r1", "until_0": day, "until_1": "10:00"}
    assert "between the years 1678 and 2261" in admin_client.post("/admin/notifications/mute/add/", form).text


def test_an_address_presets_a_new_rows_trigger_only_if_it_gives_an_id(admin_client):
    trigger = factories.TriggerFactory()
    for given, preset in [(str(trigger.pk), str(trigger.pk)), ("hot", None), ("9" * 30, None)]:
        page = admin_client.get("/admin/notifications/mute/add/", {"trigger": given})
        assert page.context["adminform"].form.initial.get("trigger") == preset


@pytest.mark.parametrize("page", ["telemetry/rejectedmessage/?topic=", "telemetry/device/?name="])
def test_a_filter_that_holds_a_nul_is_refused(admin_client, page):
    assert admin_client.get(f"/admin/{page}%00").status_code == 400
