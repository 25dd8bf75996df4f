import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.contrib import admin
from django.db import models
from django.test import RequestFactory
from django.utils import timezone

from data_collection.factories import factories
from data_collection.models import Event
from infrastructure.admin.moment_field import MomentField
from infrastructure.times import DAY, HOUR, MINUTE, from_datetime
from infrastructure.user_zone import COOKIE
from tests.support.forms import form_on

OSLO = ZoneInfo("Europe/Oslo")


@pytest.fixture
def client(admin_client):
    admin_client.cookies[COOKIE] = OSLO.key
    return admin_client


@pytest.mark.long
def test_every_box_for_a_time_reads_what_people_type(client):
    factories.TriggerFactory(key="low")
    factories.EventFactory()
    earlier, later = (
        datetime.now(OSLO).replace(second=0, microsecond=0) + timedelta(minutes=m) for m in (-90, 90)
    )
    now = time.time_ns()
    meant = dict.fromkeys(["10m", "10m ago", "10 minutes ago", " 10 Min "], now - 10 * MINUTE) | {
        f"{earlier.hour}:{earlier:%M}": from_datetime(earlier),
        f"{later:%H:%M}": from_datetime(later - timedelta(days=1)),
        "yesterday 00:00": from_datetime(
            datetime.now(OSLO).replace(hour=0, minute=0, second=0) - timedelta(days=1)
        ),
        "Now": now,
    }
    for typed, moment in meant.items():
        answer = client.get("/admin/explain/", {"trigger": "low", "typed-at": typed}, follow=True).context[
            "answer"
        ]
        period = client.get("/admin/", {"typed-from": typed, "typed-to": ""}, follow=True).context["period"]
        assert abs(answer.at - moment) < MINUTE > abs(period.start - moment), typed
    for typed, count in [("10m ago", 1), ("now", 0)]:
        listed = client.get("/admin/data_collection/event/", {"typed-since": typed}, follow=True)
        assert (len(listed.context["cl"].result_list), list(listed.context["messages"])) == (count, [])
    assert "is not a time" in client.get("/admin/", {"typed-from": "25:61"}, follow=True).text


def test_a_link_may_give_one_end_of_a_period(client):
    def period(**query):
        found = client.get("/admin/", query).context["period"]
        assert found.mistake == ""
        return found

    assert abs(period(**{"from": "2026-01-05T10:00:00Z"}).end - time.time_ns()) < MINUTE
    for query, length in [({"to": "2026-01-05"}, HOUR), ({"from": "2026-01-05", "last": "1d"}, DAY)]:
        assert period(**query).end - period(**query).start == length


def test_every_form_takes_the_hour_that_clocks_repeat(admin_user):
    request = RequestFactory().get("/")
    request.user = admin_user
    boxes = [
        its_admin.formfield_for_dbfield(field, request)
        for model, its_admin in admin.site._registry.items()
        for field in model._meta.fields
        if isinstance(field, models.DateTimeField)
        and field.editable
        and its_admin.has_add_permission(request)
    ]
    assert len(boxes) > 6
    with timezone.override(OSLO):
        for box in boxes:
            hours = [
                box.clean(["2026-10-25", clock]).astimezone(UTC).hour for clock in ("02:30", "02:30+01:00")
            ]
            assert (type(box), hours) == (MomentField, [0, 1])


def test_saving_keeps_a_time_in_the_repeated_hour_and_refuses_a_skipped_one(client):
    second = datetime(2026, 10, 25, 1, 30, tzinfo=UTC)
    event = factories.EventFactory(trigger=None, start_datetime=second, fired_datetime=second)
    url = f"/admin/data_collection/event/{event.pk}/change/"
    assert client.post(url, form_on(client.get(url)) | {"note": "seen"}).status_code == 302
    assert Event.objects.values_list("fired_datetime", "note").get() == (second, "seen")
    skipped = {"start_datetime_0": "2026-03-29", "start_datetime_1": "02:30"}
    assert "may not exist" in client.post(url, form_on(client.get(url)) | skipped).text
