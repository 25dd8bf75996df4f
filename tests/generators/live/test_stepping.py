from collections import namedtuple

import pytest

from data_collection.models import Event
from generators import jobs
from generators.contract import Runner
from generators.datagen.runner import DatagenRunner
from generators.factories import FleetFactory, GeneratorFactory
from generators.live import entries, stepping
from generators.models import Run
from infrastructure.times import SECOND, read_time
from telemetry.bus.connection import get_bus
from telemetry.bus.contract import BusUnavailableError
from telemetry.bus.intake import publish
from workbench.rules.applying import apply_rules
from workbench.rules.reader import read_rules
from workbench.rules.yaml_reader import parse_yaml


def counting(*plans):
    return GeneratorFactory(
        config={"topic": "/n", "columns": {"n": "INT"}, "plan": list(plans)}, autostart=True
    )


class Killed(BaseException):
    pass


def test_a_run_sends_at_its_rate_and_finishes(live):
    generator = counting({"rate": 2, "limit": 5})
    live.work()
    live.work("1s")
    assert (live.heard("/n", "n"), generator.status) == ([0, 1, 2], "running")
    live.work("10s")
    assert (live.heard("/n", "n"), generator.status) == ([0, 1, 2, 3, 4], "finished")
    assert generator.run.messages == 5 and not jobs.due_runs()


def test_a_pause_leaves_no_gap_and_no_rush_to_catch_up(live):
    generator = FleetFactory(topic="/f", devices=1, autostart=True)
    live.work()
    generator.pause()
    live.work("20s")
    assert len(live.heard("/f")) == 1
    assert generator.start() == generator.run
    live.work()
    first, second = map(read_time, live.heard("/f", "time"))
    assert (second - first, second) == (20 * SECOND, live.now)


def test_a_short_stop_of_the_worker_is_made_up_and_a_long_one_is_not(live):
    counting({"rate": 1})
    live.work()
    live.work("30s")
    live.work("8h")
    assert live.heard("/n", "n") == list(range(32))


@pytest.mark.parametrize("moment", ["before the commit", "before publishing", "after publishing"])
def test_a_crash_at_any_moment_leaves_no_gap_and_no_repeat(live, monkeypatch, moment):
    counting({"rate": 1})
    live.work()

    def die(*arguments):
        if moment == "after publishing":
            get_bus().publish(arguments[1])
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(stepping, "write_log" if moment == "before the commit" else "_publish", die)
        live.work("3s")
    live.cacher.step()
    live.work("2s")
    assert live.heard("/n", "n") == list(range(6))


def test_a_claimed_run_is_left_alone_and_a_worker_that_overstays_commits_nothing(live, monkeypatch):
    generator = counting({"rate": 1})
    step = DatagenRunner.step

    def stall(runner, until, most):
        monkeypatch.setattr(DatagenRunner, "step", step)
        assert not stepping.step_run(generator.run.pk) and generator.run.steps == 0
        live.work("16s")
        live.work("1s")
        return step(runner, until, most)

    monkeypatch.setattr(DatagenRunner, "step", stall)
    live.work()
    live.work("1s")
    assert live.heard("/n", "n") == [0, 1, 2]


def test_what_the_bus_refused_goes_out_later_even_if_the_run_is_paused_by_then(live, monkeypatch):
    generator = counting({"rate": 1})

    def refuse(_):
        raise BusUnavailableError("it is away")

    with monkeypatch.context() as patch:
        patch.setattr(get_bus(), "publish", refuse)
        live.work()
        live.work("5s")
    assert "it is away" in generator.run.note
    generator.pause()
    live.work()
    assert live.heard("/n", "n") == [0]


def test_with_no_rate_it_waits_for_the_cacher_and_pauses_before_it_fills_the_disk(live, monkeypatch):
    monkeypatch.setattr(stepping, "ROWS_A_STEP", 100)
    monkeypatch.setattr(stepping, "BACKLOG_ALLOWED", 1500)
    monkeypatch.setattr(stepping, "MAX_UNPACED", 5000)
    generator = counting({})
    for _ in range(5):
        live.work()
    assert generator.run.messages == 200 and "message cacher" in generator.run.note
    monkeypatch.setattr(stepping, "BACKLOG_ALLOWED", 10**6)
    live.settle()
    assert generator.status == "paused" and "Give it a rate" in generator.run.note
    assert live.heard("/n", "n") == list(range(generator.run.messages))


def test_nothing_is_made_while_the_disk_is_nearly_full(live, monkeypatch):
    generator = counting({"rate": 1})
    with monkeypatch.context() as patch:
        patch.setattr("shutil.disk_usage", lambda _: namedtuple("Usage", "free")(1000))
        live.work()
    assert generator.run.messages == 0 and "disk" in generator.run.note
    live.work()
    assert (generator.run.messages, generator.run.note) == (1, "")


def test_a_table_with_no_rate_does_not_hold_up_one_with_a_rate(live, monkeypatch):
    monkeypatch.setattr(stepping, "ROWS_A_STEP", 10)
    paced = """'[{"transport": {"name": "datagen", "config": {"plan": [{"rate": 1}]}}}]'"""
    sql = f"create table a (n int); create table b (n int) with ('connectors' = {paced}); create table c (n int)"
    GeneratorFactory(config={"sql": sql}, autostart=True)
    live.work()
    live.work("2s")
    assert [live.heard(topic, "n") for topic in ("/a", "/b", "/c")] == [[*range(6)], [0, 1, 2], [*range(6)]]


def test_a_large_step_is_cut_into_entries(live, monkeypatch):
    monkeypatch.setattr(entries, "MAX_ENTRY_SIZE", 200)
    generator = counting({"limit": 100})
    live.work()
    assert generator.run.entries > 5 and live.heard("/n", "n") == list(range(100))


def test_a_failure_pauses_that_generator_alone(live, monkeypatch):
    broken = counting({"rate": 1})
    with monkeypatch.context() as patch:
        patch.setattr(DatagenRunner, "step", Runner.step)
        live.work()
    assert broken.status == "paused" and "NotImplementedError" in broken.log.get().message
    broken.start()
    live.work()
    assert live.heard("/n", "n") == [0]


def test_state_from_a_newer_release_is_refused(live):
    generator = counting({"rate": 1})
    Run.objects.update(state='{"format": 99}')
    live.work()
    assert generator.status == "paused" and "newer Tidegate" in generator.run.note


def test_a_fleet_pauses_when_a_real_device_takes_one_of_its_names(live):
    generator = FleetFactory(topic="/f", devices=["truck7"], autostart=True)
    live.settle()
    publish("/real", {"device": "truck7"})
    live.cacher.step()
    live.work("1s")
    assert len(live.heard("/f")) == 1
    assert generator.status == "paused" and '"truck7" is a real device' in generator.run.note


def test_messages_fire_a_generator_once_each_from_its_start_on(live, echo_kind, monkeypatch):
    monkeypatch.setattr(stepping, "ROWS_A_STEP", 2)
    publish("/in", {"v": "before"})
    live.cacher.step()
    GeneratorFactory(kind="echo", config={"hears": "/in", "topic": "/out"}, autostart=True)
    assert not jobs.due_runs()
    publish("/in", [{"v": letter} for letter in "abcde"])
    live.cacher.step()
    live.settle()
    assert live.heard("/out") == [{"v": letter, "heard": n} for n, letter in enumerate("abcde", 1)]


def test_an_event_leads_to_the_config_that_caused_it_even_once_that_is_gone(live, api):
    rules = """
    triggers: [{key: high, variables: {n: /n.n}, condition: n == 7}]
    generators: [{key: g, kind: datagen, autostart: true, topic: /n, columns: {n: INT}, plan: [PLAN]}]
    """
    for plan in ("{rate: 1}", "{limit: 1, fields: {n: {values: [7]}}}"):
        apply_rules(read_rules(parse_yaml(rules.replace("PLAN", plan), "rules.yaml")))
        live.settle()
    apply_rules(read_rules(parse_yaml("{}", "rules.yaml")), prune=True)
    event = Event.objects.get()
    run = api.get(f"/api/generator_runs/{event.origin_run}/").json()
    assert event.simulated and (run["generator"], run["generator_key"], run["version"]) == (None, "g", 2)
    assert run["config"]["plan"] == [{"limit": 1, "fields": {"n": {"values": [7]}}}]
