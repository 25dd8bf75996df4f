"""The settings of routing, by each way in."""

from datetime import UTC, datetime, timedelta

import pytest
import yaml
from django.core.exceptions import ValidationError
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

from data_collection.factories import factories
from data_collection.notifications.models import Mute, Notification
from infrastructure.errors import InputError
from workbench.rules.applying import apply_rules
from workbench.rules.exporting import stored_rules
from workbench.rules.reader import read_rules_file

pytestmark = pytest.mark.django_db

AROUND = """
schedules:
  office: {timezone: Europe/Oslo, times: ["Mon-Fri 08:00-17:00"]}
triggers:
  - {key: power_down, variables: {v: /m.v}, condition: v < 100, fire: once}
"""
ROUTED = {
    "name": "North",
    "service_url": "${TIDEGATE_SECRET_NORTH}",
    "where": {"kind": ["pump", "valve"], "site": "north"},
    "schedule": "office",
    "after": "15m",
    "repeat": "1h",
    "unless_open": {"trigger": "power_down", "same": "site"},
    "group_by": ["site", "kind"],
}
MUTES = [
    {"where": {"site": "north"}, "schedule": "office"},
    {"device": "p1", "from": "2200-01-01T00:00:00Z", "until": "2200-01-02T00:00:00Z"},
]


@pytest.fixture
def apply(tmp_path):
    def run(**sections):
        (path := tmp_path / "rules.yaml").write_text(AROUND + (yaml.safe_dump(sections) if sections else ""))
        return apply_rules(read_rules_file(str(path)))

    return run


def stored():
    rules = stored_rules()
    return list(rules["notifications"].values()), sorted(rules["mutes"].values(), key=len)


def test_a_rules_file_is_exported_as_it_was_written(apply):
    apply(notifications=[ROUTED], mutes=MUTES)
    assert stored() == ([ROUTED], MUTES)
    assert apply(notifications=[ROUTED], mutes=MUTES).changes == []


def test_the_api_takes_and_shows_the_same(apply, api):
    apply()
    made = [api.post("/api/notifications/", ROUTED), *(api.post("/api/mutes/", mute) for mute in MUTES)]
    assert stored() == ([ROUTED], MUTES)
    for answer, given in zip(made, [ROUTED, *MUTES], strict=True):
        assert all(answer.json()[name] == value for name, value in given.items() if name != "service_url")
    cleared = api.patch(made[0].json()["url"], {"where": None, "unless_open": None, "group_by": []}).json()
    assert (cleared["where"], cleared["unless_open"], cleared["group_by"]) == ({}, None, [])


def test_factories_take_the_same(apply):
    apply()
    factories.NotificationFactory(**ROUTED)
    factories.MuteFactory(**MUTES[0])
    assert stored() == ([ROUTED], MUTES[:1])


@pytest.mark.parametrize(
    ("setting", "value", "words"),
    [
        ("where", "north", "site:north"),
        ("where", {"site": {"a": 1}}, "site:north"),
        ("group_by", "site:north", "only the name"),
        ("group_by", {"site": 1}, "such as"),
        ("after", "soon", "not a duration"),
        ("repeat", "0s", "at least 1s"),
        ("schedule", "ofice", "office|ofice"),
        ("unless_open", "power_down", "same: site"),
        ("unless_open", {"trigger": "power_dwn"}, 'Did you mean .?"power_down'),
        ("on_fire", False, "need on_fire"),
    ],
)
def test_a_wrong_setting_is_refused_by_every_way_in(apply, api, setting, value, words):
    wrong = ROUTED | {setting: value}
    apply()
    with pytest.raises(InputError, match=rf"rules.yaml:\d+: .*({words})"):
        apply(notifications=[wrong])
    with pytest.raises((ValidationError, InputError), match=words):
        factories.NotificationFactory(**wrong)
    answer = api.post("/api/notifications/", wrong)
    assert (answer.status_code, list(answer.json())) == (400, [setting])
    assert not Notification.objects.exists()


@pytest.mark.parametrize(
    ("mute", "words"),
    [
        ({"device": "p1*", "until": "2200-01-01T00:00:00Z"}, "no wildcard"),
        ({"device": "p1", "until": "2020-01-01T00:00:00Z"}, "has passed"),
        ({"device": "p1"}, "or a schedule"),
        ({"device": "p1", "from": "2200-01-02T00:00:00Z", "until": "2200-01-01T00:00:00Z"}, "must be after"),
    ],
)
def test_a_mute_that_would_do_nothing_is_refused(api, mute, words):
    answer = api.post("/api/mutes/", mute)
    assert (answer.status_code, words in answer.text, Mute.objects.exists()) == (400, True, False)


def test_a_mute_that_ends_before_its_schedule_begins_is_refused():
    factories.ScheduleFactory(name="service", timezone="UTC", times=["Sun 22:00-02:00"])
    monday = datetime(2200, 1, 6, 12, tzinfo=UTC)
    with pytest.raises(ValidationError, match="does not begin before"):
        factories.MuteFactory(schedule="service", start=monday, until=monday + timedelta(days=6))
    factories.MuteFactory(schedule="service", start=monday, until=monday + timedelta(days=7))


def test_a_device_may_have_a_star_in_its_name_and_a_mute_may_be_cut_short():
    factories.DeviceFactory(name="p*")
    mute = factories.MuteFactory(device="p*")
    mute.until = timezone.now() - timedelta(minutes=1)
    mute.save()
    assert Mute.objects.get().until < timezone.now()


def test_a_file_whose_mute_has_run_out_applies_and_says_so(tmp_path, capsys):
    (path := tmp_path / "rules.yaml").write_text("mutes:\n  - {device: p1, until: 2020-01-01T00:00:00Z}")
    call_command("apply", str(path))
    assert 'rules.yaml:2: the mute "every trigger on p1" has run out' in capsys.readouterr().err


def test_renaming_the_trigger_keeps_unless_open(apply):
    apply(notifications=[ROUTED])
    trigger = Notification.objects.get().unless_trigger
    trigger.key = "mains_lost"
    trigger.save()
    assert Notification.objects.get().unless_open == {"trigger": "mains_lost", "same": "site"}


@pytest.mark.long
@pytest.mark.django_db(transaction=True)
def test_what_a_mute_held_before_the_upgrade_is_still_sent(notify):
    from data_collection.notifications.queueing import release_held
    from tests.data_collection.notifications.test_delivery import fire, opened, told

    fire(event := opened())
    notify()
    latest = MigrationExecutor(connection).loader.graph.leaf_nodes()
    old = MigrationExecutor(connection).migrate([("notifications", "0002_held_notices")])
    old.apps.get_model("notifications", "HeldNotice").objects.create(event_id=event.id, mute='[null, "r7"]')
    MigrationExecutor(connection).migrate(latest)
    release_held()
    assert told() == ["r7"]
