"""Filters and searches, on every list that has them."""

import html
import re
import unicodedata
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import pytest
from django.contrib import admin
from django.urls import reverse
from django.utils import timezone

from data_collection.factories import factories
from data_collection.models import Event, EventDeletion, Trial
from infrastructure.admin.lists import ListAdmin, TypedFilter
from infrastructure.search import holding
from infrastructure.times import from_datetime, to_iso
from tests.support.forms import forms_on

EVENTS = "/admin/data_collection/event/"


def address(model):
    return reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")


def listed(client, url=EVENTS, **query):
    return set(client.get(url, query or None, follow=True).context["cl"].result_list)


def link(page, words):
    return html.unescape(re.search(rf'href="([^"]+)"[^>]*>\s*{words}', page.text)[1])


def test_applying_typed_filters_keeps_every_other_choice_and_starts_at_the_first_page(admin_client):
    Trial.objects.create()
    factories.EventTypeFactory.create_batch(2)
    tried = set()
    for model, its_admin in admin.site._registry.items():
        if not its_admin.list_filter_submit:
            continue
        shown = admin_client.get(address(model)).context["cl"]
        links = (one for one in shown.filter_specs if not isinstance(one, TypedFilter))
        chosen = {"q": ["word"]}
        for one in links:
            chosen |= parse_qs(list(one.choices(shown))[1]["query_string"][1:])
        sent = forms_on(admin_client.get(address(model), chosen | {"p": 2}))["filter-form"]
        assert {name: values for name, values in sent.items() if any(values)} == chosen, model
        tried |= chosen.keys()
    assert {"level", "acknowledged", "trial", "is_open__exact"} <= tried


@pytest.mark.long
def test_every_list_has_the_one_search(admin_client):
    for model, its_admin in admin.site._registry.items():
        if its_admin.search_fields:
            assert type(its_admin).get_search_results is ListAdmin.get_search_results, model
            assert listed(admin_client, address(model), q='Über=8.5 "a\\ (b"') == set(), model


@pytest.mark.parametrize(
    "typed", ["überprüfung", "ÜBERPRÜFUNG ", unicodedata.normalize("NFD", "überprüfung")]
)
def test_a_search_knows_the_letter_case_of_any_alphabet(admin_client, typed):
    events = {
        factories.EventFactory(note="Überprüfung"),
        factories.EventFactory(metadata={"why": "Überprüfung"}),
        factories.EventFactory(event_type=factories.EventTypeFactory(name="Überprüfung")),
    }
    factories.EventFactory(note="uberprufung")
    device = factories.DeviceFactory(name="Überprüfung 1")
    assert listed(admin_client, q=typed) == events
    assert listed(admin_client, "/admin/telemetry/device/", q=typed) == {device}
    assert [row.name for row in admin_client.get("/admin/devices/", {"q": typed}).context["rows"]] == [
        device.name
    ]


def test_a_search_finds_values_as_the_list_shows_them(admin_client, send):
    factories.TriggerFactory(
        variables={"volts": "/m.volts", "mode": "/m.mode"}, condition="volts > 0 and mode != ''"
    )
    send(
        "/m",
        *(
            {"volts": volts, "mode": mode}
            for volts, mode in [(8.5, "on hold"), (8.55, "é"), (8.0, "x"), (80, "x")]
        ),
    )

    def found(text):
        return [event.values["volts"] for event in listed(admin_client, q=text)]

    assert "volts=8.5" in admin_client.get(EVENTS).text
    assert [found(text) for text in ("volts=8.5", "VOLTS=8", 'mode="on hold"', "mode=É", "volts=9")] == [
        *([8.5], [8.0], [8.5], [8.55], [])
    ]
    assert Event.objects.filter(holding("volts=8.50", ["values"])).count() == 1


def test_a_pasted_name_is_found_with_its_spaces_or_without(admin_client):
    plain, spaced, _ = (factories.EventFactory(device=name) for name in ("r1", "r2 ", "r2"))
    pose = factories.PoseFactory(entity="r1")
    assert (listed(admin_client, device="r1 "), listed(admin_client, device="r2 ")) == ({plain}, {spaced})
    assert listed(admin_client, "/admin/data_collection/pose/", entity=" r1 ") == {pose}
    assert admin_client.get(f"{EVENTS}delete/", {"device": "r1 "}).context["preview"].count == 1


def test_as_a_list_has_just_what_the_timeline_draws(admin_client):
    now = timezone.now()

    def event(start, fired, end, **more):
        times = (None if at is None else now - timedelta(hours=at) for at in (start, fired, end))
        return factories.EventFactory(
            **dict(zip(("start_datetime", "fired_datetime", "end_datetime"), times, strict=True)),
            device="r1",
            **more,
        )

    drawn = {event(9, 9, 4), event(9, 9, None, is_open=True), event(4, 4, None), event(4, 2, 1)}
    event(9, 9, 8), event(9, 9, None), event(2, 2, 1)
    start, end = (to_iso(from_datetime(now - timedelta(hours=at))) for at in (5, 3))
    for url in ("/admin/", "/admin/device/"):
        page = admin_client.get(url, {"name": "r1", "from": start, "to": end})
        assert set(page.context["timeline"].events) == listed(admin_client, link(page, "As a list")) == drawn


def test_a_triggers_events_follow_it_through_a_new_key(admin_client, api, send):
    first = factories.TriggerFactory(key="old", variables={"v": "/m.v"}, condition="v == 1")
    send("/m", {"v": 1})
    first.key = "new"
    first.save()
    (fired,) = Event.objects.all()
    assert listed(admin_client, trigger_key="old") == {fired}
    factories.TriggerFactory(key="old", variables={"v": "/m.v"}, condition="v == 2")
    page = admin_client.get(f"/admin/data_collection/trigger/{first.pk}/change/")
    assert listed(admin_client, link(page, "Fired 1 time")) == {fired}
    assert listed(admin_client, trigger_key="old") == set()
    assert [one["id"] for one in api.get("/api/events/?trigger=new").json()["results"]] == [fired.pk]


def test_where_filters_events_devices_and_the_home_page(admin_client, send):
    for name, site in [("n1", "north"), ("n2", "North"), ("s1", "south")]:
        factories.DeviceFactory(name=name, attributes={"site": site})
    north, _ = (factories.EventFactory(device=name, is_open=True) for name in ("n1", "s1"))
    send("/m", *({"device": name} for name in ("n1", "s1", "stray")))
    home = admin_client.get("/admin/", {"where": "site:north"})
    assert [home.context[name] for name in ("open_events", "devices_heard", "device_count")] == [
        [north],
        1,
        2,
    ]
    for words in ("All events", "As a list", "<span>Open events"):
        assert listed(admin_client, link(home, words)) == {north}
    devices = admin_client.get(link(home, "<span>Devices heard"))
    assert [row.name for row in devices.context["rows"]] == ["n1", "n2"]
    assert [
        row.name for row in admin_client.get("/admin/devices/?where=site:north&topic=/m").context["rows"]
    ] == ["n1"]
    assert parse_qs(urlsplit(link(home, "All events")).query) == {"where": ["site:north"]}
    admin_client.post(f"{EVENTS}delete/?where=site:north&since=10m+ago", {"through": north.pk})
    assert EventDeletion.objects.get().filters["where"] == "site:north"
    for url in ("/admin/", "/admin/devices/", EVENTS):
        assert "does not choose devices" in admin_client.get(url, {"where": "north"}).text
