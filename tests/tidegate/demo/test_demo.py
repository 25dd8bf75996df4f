import pytest
from django.core.management import call_command

from cacher.engine import Engine
from cacher.live.storage import load_rules
from data_collection.models import Trigger
from data_collection.notifications.models import Notification
from generators.fault_report import FaultReport
from generators.models import Run
from generators.simulation import START, Simulation
from infrastructure.access.models import Token
from infrastructure.times import MINUTE, SECOND
from tests.support.services import wait_until
from tidegate.demo.fleet import robot_fleet

CATCHES = {
    "emergency stop": "demo_emergency_stop",
    "draining battery": "demo_low_battery",
    "straining motor": "demo_hot_motor",
    "wrong turn": "demo_left_the_yard",
    "frozen sensor": "demo_frozen_sensor",
    "lost radio": "demo_gone_quiet",
}


def test_each_fault_is_caught_in_the_first_minute_and_again_and_nothing_else_fires(db):
    simulation = Simulation([robot_fleet().definition()], 9 * MINUTE, START + 7 * SECOND)
    engine, report = Engine(load_rules()), FaultReport(simulation)
    for batch in simulation.batches():
        engine.feed(batch)
    effects = engine.take_effects().triggers
    for event in effects.opened:
        report.add_event(event.trigger, event.device, event.received)

    assert len(effects.opened) == len(report.injections()) == 18 and not report.unmatched
    assert all(CATCHES[one.fault.name] in one.caught for one in report.injections())
    assert {one.trigger for one in effects.opened if one.received < simulation.start + MINUTE} == {
        *CATCHES.values()
    }
    assert len(effects.ended) == 15


def test_seeding_again_adds_nothing_and_keeps_a_users_changes(db):
    call_command("demo")
    Trigger.objects.filter(key="demo_low_battery").update(hold="1m")
    before = list(Trigger.objects.values()), list(Run.objects.values())
    call_command("demo")
    assert (list(Trigger.objects.values()), list(Run.objects.values())) == before


def test_up_with_the_demo_makes_simulated_events_and_poses_in_a_folder_of_its_own(system, tmp_path):
    del system.environment["TIDEGATE_HOME"]
    system.environment["XDG_DATA_HOME"] = str(data := tmp_path / "data")
    system.home = data / "tidegate-demo"  # the only one that knows the token
    system.up("--demo")
    [*_, first] = wait_until(
        lambda: system.http.get("/api/events/").json()["results"], "an event", timeout=90
    )
    assert (first["trigger_key"], first["simulated"]) == ("demo_emergency_stop", True)
    assert len(system.http.get("/api/poses/?simulated=true").json()["results"]) >= 5
    assert list(data.iterdir()) == [system.home] and f"TIDEGATE_HOME={system.home}" in system.output


def test_its_notifications_follow_the_port_unless_a_user_has_changed_them(db, settings):
    call_command("demo")
    Notification.objects.filter(name="Demo: crew").update(service_url="json://own.invalid/")
    settings.LISTEN_PORT = 8123
    call_command("demo")
    crew, manager = Notification.objects.values_list("service_url", flat=True)
    assert crew == "json://own.invalid/" and manager.startswith("json://127.0.0.1:8123/")
    assert sorted(Token.objects.values_list("topic", flat=True)) == [
        "/demo/inbox/crew",
        "/demo/inbox/manager",
    ]


@pytest.mark.long
def test_it_tells_each_site_and_escalates_without_leaving_the_machine(system, receiver):
    system.environment |= {"http_proxy": receiver.url, "no_proxy": "", "NO_PROXY": ""}
    system.up("--demo")

    def titles(whom):
        answer = system.http.get("/query", params={"q": f'SELECT title FROM "/demo/inbox/{whom}"'}).json()
        return [title for series in answer["results"][0].get("series", ()) for _, title in series["values"]]

    [first, *_] = wait_until(lambda: titles("manager"), "the escalation", timeout=90)
    assert first == "Nobody has answered: Demo: emergency stop on demo-r4 (simulated)"
    wait_until(lambda: {title.split(":")[0] for title in titles("crew")} == {"north", "south"}, "both sites")
    assert receiver.posts == []
