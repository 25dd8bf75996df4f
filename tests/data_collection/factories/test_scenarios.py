import re
from pathlib import Path

import pytest
from django.core.exceptions import ValidationError
from django.core.management import call_command
from django.db import transaction

from data_collection.factories import factories
from data_collection.factories.scenarios import random, scenario
from data_collection.models import Event, Pose, Trigger, TriggerVersion
from infrastructure.errors import InputError
from telemetry.models import Device

pytestmark = pytest.mark.django_db
IMPORTS = "from data_collection.factories import factories, scenarios\n"


@scenario(seed=7)
def trucks(count=3):
    factories.PoseFactory()
    return [factories.DeviceFactory(attributes={"max_temp": random.random()}) for _ in range(count)]


def manual_example(name):
    manual = (Path(__file__).parents[3] / "docs" / "scenarios.md").read_text()
    return re.search(rf"```python\n# {name}\n(.*?)```", manual, re.DOTALL)[1]


def rows_of(run):
    with transaction.atomic():
        run()
        rows = (
            list(Device.objects.values_list("name", "attributes")),
            list(Pose.objects.values_list("lat", "lon")),
        )
        transaction.set_rollback(True)
    return rows


def test_one_seed_gives_the_same_rows_whatever_ran_before():
    first = rows_of(trucks)
    factories.DeviceFactory.build()
    random.random()
    assert rows_of(trucks) == first
    assert rows_of(lambda: trucks(seed=8)) != first


def test_a_scenario_may_use_another_twice():
    scenario()(lambda: (trucks(1), trucks(2)))()
    assert Device.objects.count() == 3


def test_a_scenario_that_is_refused_leaves_nothing():
    with pytest.raises(ValidationError):
        scenario()(lambda: (trucks(), factories.TriggerFactory(hold="soon")))()
    assert not Device.objects.exists()


def test_every_factory_makes_a_valid_row_with_no_arguments():
    made = {
        type(each()).__name__
        for each in vars(factories).values()
        if isinstance(each, type) and issubclass(each, factories.ValidatedFactory) and not each._meta.abstract
    }
    assert made == {
        *("ConditionVariable", "RequestedData", "Trigger", "EventType", "Event"),
        *("PoseSource", "Pose", "Topic", "Device", "Zone", "Notification", "Mute"),
        *("Broker", "Subscription", "Schedule", "Campaign", "Scenario", "Trial", "Requirement"),
    }


def test_an_event_type_may_be_given_by_name():
    event, notification = (
        factories.EventFactory(event_type="Hot"),
        factories.NotificationFactory(event_types=["Hot"]),
    )
    assert (
        factories.TriggerFactory(event_type="Hot").event_type
        == event.event_type
        == notification.event_types.get()
    )


def test_the_command_runs_the_manuals_scenario(tmp_path):
    (tmp_path / "cold_chain.py").write_text(manual_example("cold_chain.py"))
    for _ in range(2):
        call_command("scenario", str(tmp_path / "cold_chain.py"))
    assert (Trigger.objects.get().key, Device.objects.count()) == ("too_warm", 3)
    assert TriggerVersion.objects.get().changed_by == "scenario cold_chain"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "There is no scenario here"),
        ("a = b = scenarios.scenario()(print)", "Name one of a, b"),
        (
            "@scenarios.scenario()\ndef a():\n    factories.TriggerFactory(hold='soon')",
            r"own\.py:4: .*not a duration",
        ),
    ],
)
def test_the_command_names_a_mistake(tmp_path, source, message):
    (tmp_path / "own.py").write_text(IMPORTS + source)
    with pytest.raises(InputError, match=message):
        call_command("scenario", str(tmp_path / "own.py"))


def test_the_manuals_test_passes(settings, tmp_path, monkeypatch):
    (tmp_path / "cold_chain.py").write_text(manual_example("cold_chain.py"))
    monkeypatch.syspath_prepend(tmp_path)
    names = {}
    exec(manual_example("test_cold_chain.py"), names)
    names["test_only_a_truck_over_its_own_limit_is_reported"](None, settings, tmp_path)
    assert Event.objects.get().trigger_key == "too_warm"
