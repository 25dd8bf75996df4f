"""Pages are in the user's zone; addresses, exports and the API are in UTC."""

import random
from zoneinfo import ZoneInfo

import pytest
from django.utils import timezone

from data_collection.factories import factories
from data_collection.notifications.models import Mute
from infrastructure.times import HOUR, MILLISECOND, parse_time, to_datetime
from infrastructure.user_zone import COOKIE, local_time, parse_typed_time

EVENTS = "/admin/data_collection/event/"


@pytest.fixture
def in_delhi(admin_client):
    admin_client.cookies[COOKIE] = "Asia/Kolkata"
    return admin_client


@pytest.fixture
def event(db):
    return factories.EventFactory(device="r1", fired_datetime=to_datetime(parse_time("2026-01-05T20:00Z")))


def test_pages_show_the_users_zone_and_name_it(in_delhi, event):
    for path in (
        EVENTS,
        f"/admin/events/{event.pk}/",
        "/admin/device/?name=r1&from=2026-01-05T20:00&to=2026-01-06",
    ):
        page = in_delhi.get(path).text
        assert "2026-01-06 01:30:00" in page and "<span>Asia/Kolkata</span>" in page and "UTC" not in page, (
            path
        )


def test_exports_and_the_api_stay_in_utc(in_delhi, event):
    assert in_delhi.get(f"/api/events/{event.pk}/").json()["fired_datetime"] == "2026-01-05T20:00:00Z"
    assert b"2026-01-05T20:00:00Z" in b"".join(in_delhi.get(f"{EVENTS}export.csv").streaming_content)


def test_a_typed_time_is_the_users_and_the_address_gets_utc(in_delhi, event):
    page = in_delhi.get(f"{EVENTS}?typed-since=2026-01-06 01:30&typed-until=", follow=True)
    assert page.redirect_chain == [("?since=2026-01-05T20:00:00Z&until=", 302)]
    assert list(page.context["cl"].result_list) == [event]
    assert 'name="typed-since" value="2026-01-06 01:30:00"' in page.text
    assert not in_delhi.get(f"{EVENTS}?since=2026-01-06 01:30").context["cl"].result_list
    assert in_delhi.get("/admin/explain/?typed-at=10m").url == "?at=10m"


def test_a_form_reads_its_time_in_the_users_zone(in_delhi):
    in_delhi.post(
        "/admin/notifications/mute/add/", {"device": "r1", "until_0": "2040-01-06", "until_1": "01:30"}
    )
    assert Mute.objects.get().until == to_datetime(parse_time("2040-01-05T20:00Z"))


@pytest.mark.parametrize("zone", ["", "Mars/Olympus", "Europe", "../x", "tzdata.zi", "x" * 300])
def test_a_zone_that_is_none_gives_utc(admin_client, zone):
    admin_client.cookies[COOKIE] = zone
    assert "<span>UTC</span>" in admin_client.get("/admin/devices/").text


@pytest.mark.parametrize(
    ("zone", "change"), [("Europe/Oslo", "2026-10-25T01:00Z"), ("Australia/Lord_Howe", "2026-04-04T15:00Z")]
)
def test_what_is_shown_can_be_typed_back_even_as_clocks_change(zone, change):
    chance = random.Random(1)
    with timezone.override(ZoneInfo(zone)):
        for _ in range(200):
            moment = parse_time(change) + chance.randrange(-2 * HOUR, 2 * HOUR, MILLISECOND)
            assert parse_typed_time(local_time(moment, fraction=True)) == moment
