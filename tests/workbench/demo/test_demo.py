from django.core.management import call_command

from cacher.engine import Engine
from cacher.rules import Rules
from data_collection.loading import load_triggers
from data_collection.models import ConditionVariable, Trigger
from telemetry.messages import Batch
from telemetry.models import Device, Topic, Zone
from telemetry.times import SECOND, parse_time
from tests.support.services import wait_until
from workbench.demo.fleet import robot_fleet
from workbench.demo.robots import CYCLE, STATUS, statuses

START = parse_time("2026-01-05T12:00:00Z")


def test_each_robot_shows_its_one_fault_in_a_cycle(db):
    robot_fleet()
    engine = Engine(
        Rules(
            topics=tuple(topic.to_settings() for topic in Topic.objects.all()),
            triggers=load_triggers(),
            devices=tuple(device.to_settings() for device in Device.objects.all()),
            zones=tuple(zone.to_shape() for zone in Zone.objects.all()),
        )
    )
    for second in range(CYCLE - 10):
        now = START + second * SECOND
        engine.feed(Batch(STATUS, statuses(second, now), now))
    effects = engine.take_effects().triggers

    assert sorted((event.device, event.trigger) for event in effects.opened) == [
        ("demo-r1", "demo_low_battery"),
        ("demo-r2", "demo_hot_motor"),
        ("demo-r3", "demo_left_the_yard"),
        ("demo-r4", "demo_emergency_stop"),
        ("demo-r5", "demo_gone_quiet"),
    ]
    assert len(effects.ended) == 4
    assert effects.opened[0].fired - START < 10 * SECOND


def test_seeding_again_adds_nothing_and_keeps_a_users_changes(db):
    call_command("demo", "--no-feed")
    Trigger.objects.filter(key="demo_low_battery").update(hold="1m")
    before = list(Trigger.objects.values()), list(ConditionVariable.objects.values())
    call_command("demo", "--no-feed")
    assert (list(Trigger.objects.values()), list(ConditionVariable.objects.values())) == before


def test_up_with_the_demo_makes_simulated_events_and_poses(system):
    system.up("--demo")
    [*_, first] = wait_until(
        lambda: system.http.get("/api/events/").json()["results"], "an event", timeout=90
    )
    assert (first["trigger_key"], first["simulated"]) == ("demo_emergency_stop", True)
    assert len(system.http.get("/api/poses/?simulated=true").json()["results"]) >= 5
