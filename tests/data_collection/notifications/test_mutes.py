"""What a mute held back is sent when it ends, if the event is still going on."""

from dataclasses import replace
from datetime import timedelta

import pytest
from django.utils import timezone

from data_collection.factories import factories
from data_collection.models import Event
from data_collection.notifications.models import EventProgress, Mute
from data_collection.notifications.queueing import release_held
from infrastructure.times import from_datetime
from tests.data_collection.notifications.test_delivery import drain, end, fire, opened
from tests.support.services import wait_until

pytestmark = pytest.mark.django_db


@pytest.fixture
def heard(notify, receiver):
    notify()

    def titles():
        while release_held():
            pass
        drain(later=True)
        return [post.json["title"] for post in receiver.posts]

    return titles


def mute(hours=1, **what):
    return Mute.objects.create(**what or {"device": "r7"}, until=timezone.now() + timedelta(hours=hours))


def endless():
    return replace(opened(), stays_open=False, received=from_datetime(timezone.now()))


def move_on(monkeypatch, hours):
    later = timezone.now() + timedelta(hours=hours)
    monkeypatch.setattr(timezone, "now", lambda: later)


@pytest.mark.parametrize("how", ["runs out", "deleted", "shortened", "moved"])
def test_an_alarm_that_outlasts_its_mute_is_sent_once(heard, monkeypatch, how):
    row = mute()
    fire(event := opened())
    assert heard() == []
    {
        "runs out": lambda: move_on(monkeypatch, 2),
        "deleted": row.delete,
        "shortened": lambda: mute(-1),
        "moved": lambda: Mute.objects.update(device="other"),
    }[how]()
    assert heard() == heard() == ["Hot on r7: fired"]
    end(event)
    assert heard() == ["Hot on r7: fired", "Hot on r7: ended"]


def test_it_waits_for_the_last_mute_that_covers_it(heard, monkeypatch):
    mute(1)
    fire(opened())
    mute(3, trigger=factories.TriggerFactory(key="hot"))
    move_on(monkeypatch, 2)
    assert heard() == []
    move_on(monkeypatch, 2)
    assert heard() == ["Hot on r7: fired"]


def test_what_was_told_before_ended_or_was_deleted_is_not_sent(heard):
    fire(opened())
    row = mute()
    fire(over := opened(), gone := opened())
    end(over)
    Event.objects.filter(pk=gone.id).delete()
    row.delete()
    assert heard() == ["Hot on r7: fired"]
    assert not EventProgress.objects.exclude(due=None).exists()


def test_an_end_just_after_the_mute_does_not_come_alone(heard, receiver):
    row = mute()
    fire(event := opened())
    row.delete()
    end(event)
    assert heard() == ["Events: 1 fired, 1 ended"]


@pytest.mark.parametrize(("hours", "acknowledged", "count"), [(2, False, 1), (2, True, 0), (25, False, 0)])
def test_an_event_with_no_end_counts_until_acknowledged_and_for_a_day(
    heard, monkeypatch, hours, acknowledged, count
):
    mute()
    fire(endless())
    if acknowledged:
        Event.objects.acknowledge("ann")
    move_on(monkeypatch, hours)
    assert len(heard()) == count


def test_a_long_mute_keeps_no_more_than_a_day_of_events_with_no_end(heard, monkeypatch):
    mute(1000)
    fire(endless(), event := opened())
    move_on(monkeypatch, 25)
    assert (heard(), EventProgress.objects.exclude(due=None).get().event_id) == ([], event.id)


@pytest.mark.long
def test_it_survives_a_restart(system, receiver, tmp_path):
    (rules := tmp_path / "rules.yaml").write_text(
        "triggers: [{key: hot, variables: {t: /m.t}, condition: t > 8, fire: once}]\n"
        "mutes: [{device: r7, until: 2200-01-01T00:00:00Z}]\n"
        f"notifications: [{{name: Night, service_url: 'json://127.0.0.1:{receiver.port}'}}]"
    )
    system.run("apply", rules)
    system.up()
    assert system.http.post("/api/publish/m", json={"device": "r7", "t": 9}).status_code == 202
    wait_until(lambda: system.http.get("/api/events/").json()["results"], "the event")
    system.kill_all()
    assert receiver.posts == []
    system.up()
    system.http.delete(system.http.get("/api/mutes/").json()["results"][0]["url"])
    (post,) = wait_until(lambda: receiver.posts, "the alarm")
    assert post.json["title"] == "hot on r7: fired"
