from contextlib import contextmanager
from datetime import timedelta

import pytest
from django.apps import apps
from django.core.exceptions import ValidationError

from data_collection.factories.factories import (
    ConditionVariableFactory,
    EventFactory,
    RequestedDataFactory,
    TriggerFactory,
    ZoneFactory,
)
from data_collection.models import ConditionVariable, Event, EventType, Trigger, TriggerVersion
from infrastructure.models.validated import changes_by
from infrastructure.times import SECOND
from telemetry.models import Zone

pytestmark = pytest.mark.django_db


def everything():
    models = [
        m
        for m in apps.get_models(include_auto_created=True)
        if m._meta.app_label in ("data_collection", "telemetry")
    ]
    return {model: list(model._base_manager.order_by("pk").values()) for model in models}


@contextmanager
def refused(words):
    before = everything()
    with pytest.raises(ValidationError, match=words):
        yield
    assert everything() == before


@pytest.fixture
def volts():
    return ConditionVariableFactory(variable="volts : /robot/status.volts")


@pytest.fixture
def low(volts):
    return Trigger.objects.create(key="low", condition="volts < 11", condition_variables=[volts])


def test_name_and_event_type_default_to_the_key(low):
    stored = Trigger.objects.get()
    assert (stored.name, stored.event_type.name, stored.version) == ("low", "low", 1)


@pytest.mark.parametrize(
    ("change", "field", "words"),
    [
        ({"condition": "vlots < 11"}, "condition", 'Did you mean "volts"'),
        ({"condition": "volts <"}, "condition", "low"),
        ({"condition": "volts < 1\0"}, "condition", "NUL"),
        ({"hold": "soon"}, "hold", "not a duration"),
        ({"hold": "5s", "fire": "every"}, "fire", "one event per episode"),
        ({"fire": "onse"}, "fire", 'Did you mean "once"'),
        ({"count": 3}, "count", "both count and within"),
        ({"key": "a b"}, "key", "cannot be a key"),
        ({"condition": 'inside(volts, volts, "yard")'}, "condition", "does not exist"),
        ({"condition_variables": []}, "condition_variables", "needs a variable"),
        ({"condition_variables": ["volts"]}, "condition_variables", "not a saved ConditionVariable"),
    ],
)
@pytest.mark.parametrize("create", [Trigger.objects.create, TriggerFactory], ids=["orm", "factory"])
def test_a_wrong_trigger_is_refused_at_its_field_and_leaves_nothing(volts, create, change, field, words):
    before = everything()
    with pytest.raises(ValidationError) as refusal:
        create(**{"key": "low", "condition": "volts < 11", "condition_variables": [volts]} | change)
    assert words in refusal.value.message_dict[field][0]
    assert everything() == before


def test_a_refused_factory_call_takes_back_its_variables_and_event_type():
    with refused("not one of its variables"):
        TriggerFactory(variables={"a": "/t.a"}, condition="b > 1", event_type="New")


@pytest.mark.parametrize("hold", ["30s", 30, 30.0, timedelta(seconds=30)])
def test_a_duration_may_be_text_seconds_or_a_timedelta(hold):
    assert Trigger.objects.get(pk=TriggerFactory(hold=hold).pk).to_rule().hold == 30 * SECOND


def test_two_triggers_may_give_one_name_to_different_fields(low):
    other = TriggerFactory(variables={"volts": "/charger.output"})
    assert str(other.to_rule().variables["volts"]) == "/charger.output"
    assert str(low.to_rule().variables["volts"]) == "/robot/status.volts"


BREAKING = {
    "remove": lambda low, volts: low.condition_variables.remove(volts),
    "clear": lambda low, volts: low.condition_variables.clear(),
    "set": lambda low, volts: low.condition_variables.set([]),
    "create a namesake": lambda low, volts: low.condition_variables.create(variable="volts : /other.v"),
    "remove from the other side": lambda low, volts: volts.triggers.remove(low),
    "clear from the other side": lambda low, volts: volts.triggers.clear(),
    "delete": lambda low, volts: volts.delete(),
    "delete in bulk": lambda low, volts: ConditionVariable.objects.all().delete(),
    "rename": lambda low, volts: (setattr(volts, "variable", "v : /robot/status.volts"), volts.save()),
    "rename in bulk": lambda low, volts: ConditionVariable.objects.update(variable="v : /robot/status.volts"),
    "update": lambda low, volts: Trigger.objects.update(condition="amps > 1"),
    "bulk_update": lambda low, volts: (
        setattr(low, "condition", "amps > 1"),
        Trigger.objects.bulk_update([low], ["condition"]),
    ),
    "bulk_create": lambda low, volts: Trigger.objects.bulk_create([Trigger(key="b", condition="volts > 1")]),
    "delete its event type": lambda low, volts: EventType.objects.all().delete(),
}


@pytest.mark.parametrize("change", BREAKING.values(), ids=BREAKING)
def test_no_way_of_changing_it_can_break_a_trigger(low, volts, change):
    with refused("trigger"):
        change(low, volts)


def test_variables_that_can_each_be_spared_cannot_all_go():
    TriggerFactory(variables={"a": "/t.a", "b": "/t.b"}, silence="1m")
    with refused("needs a variable"):
        ConditionVariable.objects.all().delete()


def test_set_may_swap_a_variable_for_its_namesake(low):
    low.condition_variables.set([ConditionVariableFactory(variable="volts : /charger.output")])
    assert (str(low.to_rule().variables["volts"]), low.version) == ("/charger.output", 2)


def test_a_condition_and_its_variables_change_in_one_version(low):
    amps = ConditionVariableFactory(variable="amps : /robot/status.amps")
    Trigger.objects.update_or_create(
        key="low", defaults={"condition": "amps > 3", "condition_variables": [amps]}
    )
    rule = Trigger.objects.get().to_rule()
    assert (list(rule.variables), rule.version) == (["amps"], 2)


def test_a_zone_in_use_may_be_redrawn_but_not_renamed_or_deleted():
    yard = ZoneFactory(name="yard")
    TriggerFactory(key="out", variables={"a": "/t.a"}, condition="a > 1", clear='inside(a, a, "yard")')
    for change in (yard.delete, Zone.objects.all().delete, lambda: Zone.objects.update(name="lot")):
        with refused('used by trigger "out"'):
            change()
    yard.geojson = ZoneFactory.build(lat=5).geojson
    yard.save()
    ZoneFactory().delete()
    assert Zone.objects.get().geojson == yard.geojson


def test_each_change_keeps_a_version_with_its_author(low, volts):
    low.save()
    with changes_by("ann"):
        low.hold = "5s"
        low.save()
    volts.variable = "volts : /robot/power.volts"
    volts.save()
    data = RequestedDataFactory(destination_url="https://example.org/", secret_headers={"X-Key": "hush"})
    low.requested_dataset.add(data)
    data.delete()

    kept = list(low.versions.order_by("version"))
    assert [(each.version, each.changed_by) for each in kept] == [
        (1, ""),
        (2, "ann"),
        (3, ""),
        (4, ""),
        (5, ""),
    ]
    assert kept[2].definition["variables"] == {"volts": "/robot/power.volts"}
    assert [len(each.definition["requested_data"]) for each in kept] == [0, 0, 0, 1, 0]
    assert "hush" not in str(kept[3].definition)
    assert Trigger.objects.get().version == 5


def test_deleting_a_trigger_keeps_its_events_and_versions_and_a_namesake_counts_on(low, volts):
    EventFactory(trigger=low)
    low.delete()
    event = Event.objects.get()
    assert (event.trigger, event.trigger_key, event.rule_version) == (None, "low", 1)
    assert TriggerFactory(key="low").version == 2
    assert TriggerVersion.objects.get(trigger_key="low", version=1).definition["condition"] == "volts < 11"


def test_saving_a_stale_copy_keeps_the_health_counts(low):
    Trigger.objects.update(fired_count=7, last_error="division by zero")
    low.cooldown = "1m"
    low.save()
    assert list(Trigger.objects.values_list("fired_count", "last_error", "cooldown")) == [
        (7, "division by zero", "1m")
    ]


def test_a_broken_trigger_can_be_mended_one_variable_at_a_time():
    trigger = TriggerFactory(variables={"a": "/t.a", "b": "/t.b"}, condition="a > b")
    ConditionVariable._base_manager.update(variable="nonsense")
    for part, name in zip(ConditionVariable.objects.all(), "ab", strict=True):
        part.variable = f"{name} : /u.{name}"
        part.save()
    trigger.refresh_from_db()
    assert (trigger.mistake(), trigger.version) == ("", 2)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"payload": {"where": "dock"}}, "put it in brackets"),
        ({"payload": {"n": float("nan")}}, "finite"),
        ({"destination_url": "EVENT"}, "not a destination"),
        ({"destination_url": "https://ann:hush@example.org/"}, "secret header"),
        ({"secret_headers": {"X-Key": "two\nlines"}}, "one line"),
    ],
)
def test_wrong_requested_data_is_refused(fields, words):
    with refused(words):
        RequestedDataFactory(**fields)


def test_a_trigger_cannot_list_two_requested_data_of_one_name(low):
    namesakes = RequestedDataFactory.create_batch(2, name="where")
    with refused("two requested data"):
        low.requested_dataset.set(namesakes)
