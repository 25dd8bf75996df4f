import random

import pytest

from data_collection.factories.factories import RequestedDataFactory
from data_collection.models import Event
from infrastructure.errors import InputError
from infrastructure.times import from_datetime, to_iso
from streams.models import Stream
from telemetry.messages import Batch, Series
from telemetry.models import Device, Topic
from tests.workbench.replay.past import at
from workbench.explain import replaying
from workbench.explain.answer import explain
from workbench.explain.api import as_rule_test
from workbench.replay.budget import Budget
from workbench.rule_tests.comparing import run_test
from workbench.rule_tests.reading import read_tests
from workbench.rule_tests.report import report_lines
from workbench.rules.yaml_reader import parse_yaml


def ask(when, device="r1", key="low"):
    return explain(key, device, to_iso(at(when)), Budget(60))


def said(*question):
    return [(finding.reason, finding.text) for finding in ask(*question).findings]


def saved_test(*question):
    (test,) = read_tests(parse_yaml(as_rule_test(ask(*question)), "test.yaml"))
    outcome = run_test(test)
    assert outcome.passed and "note:" not in "".join(report_lines(outcome))
    return test


@pytest.mark.parametrize("arriving", [None, 90_000], ids=["live", "uploaded a day later"])
def test_a_hold_that_fell_short(past, arriving):
    past.trigger(hold="30s")
    past.volts({0: 12, 10: 10.5, 20: 10.4, 32: 12.1, 60: 12.2}, arriving=arriving)
    short = (
        "he condition was true for 22 s of the 30 s hold, from 10:00:10 to 10:00:32. "
        "Then `volts < 11` was false, with volts = 12.1."
    )
    assert said(15) == [("hold", f"T{short}")]
    assert said(45) == [
        ("false", "At 10:00:32 the condition did not hold: `volts < 11` was false, with volts = 12.1."),
        ("hold", f"Nearby, t{short}"),
    ]
    assert saved_test(15).expect == []


def test_only_the_parts_that_decided_are_named(past):
    variables = {name: f"/m.{name}" for name in ("volts", "charging", "mode")}
    past.trigger("volts < 11 and not charging and mode != 'off'", variables=variables)
    past.send(0, volts=10, charging=True, mode="auto")
    assert said(0) == [
        ("false", "At 10:00:00 the condition did not hold: `not charging` was false, with charging = true.")
    ]
    assert [(part.text, part.depth, part.result) for part in ask(0).parts] == [
        ("all of", 0, False),
        ("volts < 11", 1, True),
        ("not charging", 1, False),
        ("mode != 'off'", 1, True),
    ]


def test_a_field_topic_or_attribute_that_never_came(past):
    past.trigger()
    past.trigger(key="topic", variables={"volts": "/mm.voltage"})
    past.trigger("v < least", key="attribute", variables={"v": "/m.voltage", "least": "$DEVICE$.least"})
    Device.objects.create(name="r1", attributes={"lest": 11})
    past.rules_changed(-1)
    past.send(0, voltage=10)
    assert said(0)[0] == ("never_received", "`volts` was never received on /m. Did you mean `voltage`?")
    assert "nothing has come on /mm. Did you mean `/m`?" in said(0, "r1", "topic")[0][1]
    assert "no attribute `least`. Did you mean `lest`?" in said(0, "r1", "attribute")[0][1]
    past.send(1, device="r2", volts=12)
    assert "from this device, though others send it" in said(0)[0][1]


@pytest.mark.parametrize("fire", ["every", "once"])
def test_a_cooldown(past, fire):
    past.trigger(fire=fire, cooldown="4m")
    past.volts({0: 10, 10: 12, 60: 10, 70: 12})
    reason, text = said(60)[0]
    assert reason == "cooldown" and "in cooldown until 10:04:00" in text
    assert said(0) == [("fired", "It did fire, at 10:00:00.")]
    assert [record.record["fired"] for record in saved_test(60).expect] == [at(0)]


def test_an_event_that_was_open_or_had_yet_to_fire(past):
    past.trigger(hold="10s", clear="volts > 12")
    past.volts({0: 10, 20: 11.5, 30: 10, 40: 12.5})
    assert ask(5).findings[0].event == Event.objects.get().pk
    assert said(5)[0] == ("fired", "It did fire, at 10:00:10. The condition had to wait from 10:00:00.")
    assert [text for _, text in said(30)] == [
        "Its event was already open, from 10:00:10 until 10:00:40. It fires once for each episode.",
        "It had not cleared: `volts > 12` was false, with volts = 10.",
    ]
    assert said(50)[1] == ("fired", "Nearby, it did fire, at 10:00:10.")


def test_a_count_that_was_not_reached(past):
    past.trigger(count=3, within="1m")
    past.volts({0: 10, 50: 10, 70: 10})
    reason, text = said(70)[0]
    assert reason == "count" and "only 2 of the 3 times that it needs within 1 min" in text


def test_a_value_past_its_max_age(past):
    past.trigger(
        "volts < 11 and amps > 1",
        variables={"volts": "/m.volts", "amps": "/m.amps"},
        max_age="10s",
        hold="30s",
    )
    past.send(0, volts=10, amps=2)
    past.send(40, amps=2)
    assert said(5)[0] == (
        "max_age",
        "The condition was true for 10 s of the 30 s hold, from 10:00:00 to 10:00:10. "
        "Then `volts` became older than the max_age of 10 s.",
    )
    assert said(40)[0][1].endswith("10:00:40: `volts` was older than the max_age of 10 s.")


def test_a_value_of_the_wrong_type(past):
    past.trigger()
    past.send(0, volts="low")
    reason, text = said(0)[0]
    assert reason == "unknown" and "for text and a number" in text


def test_late_and_rejected_messages(past):
    past.trigger(fire="once")
    past.volts({0: 12, 20: 12})
    past.send(25, sent=10, volts=10)
    past.send(26, device=None, volts=10)
    answer = dict(said(10))
    assert list(answer) == ["late", "false", "rejected"]
    assert "10:00:10 was late: it arrived at 10:00:25" in answer["late"]
    assert 'lacks "device"' in answer["rejected"]


def test_silences(past):
    past.trigger("volts > 0", silence="1m")
    past.volts({0: 1, 40: 1})
    past.outage(50, 300)
    past.volts({320: 0, 500: 1, 700: 1})
    assert said(30) == [
        (
            "not_silent",
            "The device was silent for 40 s of the 1 min that it takes, from 10:00:00 to 10:00:40.",
        )
    ]
    reason, text = said(200)[0]
    assert reason == "outage" and "could not receive from 10:00:50 to 10:05:00" in text
    assert said(450)[0] == (
        "false",
        "The silence was long enough at 10:07:00, but `volts > 0` was false, with volts = 0.",
    )
    assert said(600)[0][0] == "already_open"
    assert said(-100)[0][0] == "no_messages"
    assert saved_test(200).expect == []
    assert [record.record["fired"] for record in saved_test(560).expect] == [at(560)]


def test_a_silence_within_the_topics_max_delay(past):
    Topic.objects.create(name="/m", max_delay="10m")
    past.trigger("", silence="1m")
    past.volts({0: 1, 100: 1})
    assert said(90)[0][0] == "max_delay"


def test_the_rule_is_taken_as_it_was(past):
    past.volts({0: 10})
    trigger = past.trigger("volts < 9", when=100)
    past.volts({110: 10})
    trigger.is_active = False
    trigger.save()
    past.rules_changed(200)
    past.volts({210: 10})
    trigger.is_active, trigger.condition = True, "volts < 11"
    trigger.save()
    past.rules_changed(300)
    assert said(0) == [
        ("made_later", "The trigger did not exist yet. It was made at 10:01:40, after that."),
        ("would_fire", "Had today's rule been running: it fires at 10:00:00 in the replay."),
    ]
    assert [reason for reason, _ in said(110)] == ["false", "changed"]
    assert said(210)[0] == ("inactive", "The trigger was switched off from 10:03:20 to 10:05:00.")
    assert said(305)[0][0] == "no_messages"


def test_unknown_and_retired_devices(past):
    past.trigger()
    past.volts({0: 12}, "robot-1")
    assert ask(0, "").device == "robot-1"
    past.volts({1: 12}, "truck")
    assert said(0, "Robot1") == [
        ("unknown_device", 'No device "Robot1" has been heard on /m. Did you mean "robot-1"?')
    ]
    with pytest.raises(InputError, match="Say which device"):
        ask(0, "")
    Device.objects.create(name="truck", retired=True)
    past.rules_changed(2)
    assert said(1, "truck")[0][0] != "retired"
    assert said(3, "truck")[0][0] == "retired"


def test_a_firing_with_no_event_on_record_is_not_called_real(past):
    past.trigger()
    past.volts({0: 10})
    Event.objects.all().delete()
    reason, text = said(0)[0]
    assert reason == "would_fire" and "No such event is on record" in text


def test_what_was_said_or_fired_before_the_replay_begins_still_counts(past, monkeypatch):
    monkeypatch.setattr(replaying, "MAX_OF_A_DEVICE", 3)
    past.trigger("volts < least", variables={"volts": "/m.volts", "least": "/m.least"}, cooldown="1d")
    past.send(0, least=11)
    for when in range(1000, 9000, 1000):
        past.send(when, volts=10)
    answer = ask(8000)
    assert answer.trace.began > at(3000)
    assert "in cooldown until 2026-01-06 10:16:40" in answer.findings[0].text


def test_a_trigger_on_other_triggers_events(past):
    past.trigger()
    past.trigger(
        "cause == 'low'", key="again", variables={"cause": "/tidegate/events.trigger"}, count=3, within="1m"
    )
    past.volts({0: 10, 10: 10})
    assert "only 2 of the 3" in said(10, "r1", "again")[0][1]
    assert len(saved_test(10, "r1", "again").expect) == 2


def test_a_trigger_on_a_streams_rows_of_points(past):
    Stream.objects.create(
        statement='CREATE STREAM s INTO "/db/mean" ON SELECT mean(v) AS v FROM "/db/cpu" GROUP BY time(10s), host'
    )
    past.trigger("v > 5", variables={"v": "/db/mean.v"}, fire="once")
    for when, value in {0: 1, 5: 2, 10: 9, 20: 1, 40: 1}.items():
        past.feed(
            Batch(
                "/db/cpu",
                [{"host": "a", "v": value}],
                at(when),
                [at(when)],
                [Series({"host": "a"}, "host=a")],
            )
        )
    past.wait_until(200)
    event = Event.objects.get()
    assert "with v = 1.5" in said(5, event.device)[0][1]
    assert [record.record["device"] for record in saved_test(5, event.device).expect] == [event.device]


def test_a_saved_test_keeps_odd_text_and_leaves_out_urls_and_other_fields(past):
    hook = RequestedDataFactory(destination_url="https://example.org/hush", payload={})
    past.trigger("len(volts) == 7", requested_dataset=[hook])
    past.send(0, volts='"\x7f\N{LINE SEPARATOR}\N{NO-BREAK SPACE}😀: ', owner="hush")
    assert len(saved_test(0).expect) == 1
    assert "hush" not in as_rule_test(ask(0))


def test_a_replay_that_runs_out_of_time_gives_no_verdict(past):
    past.trigger()
    past.volts({0: 12})
    assert [one.reason for one in explain("low", "r1", to_iso(at(0)), Budget(-1)).findings] == ["cut_short"]


SETTINGS = [
    {"hold": "25s", "clear_hold": "15s"},
    {"fire": "once", "cooldown": "50s"},
    {"cooldown": "35s", "count": 2, "within": "30s"},
    {"hold": "15s", "clear": "volts > 12", "max_age": "12s"},
]


@pytest.mark.parametrize("seed", range(len(SETTINGS)))
def test_the_replay_agrees_with_what_was_recorded(past, seed):
    chance = random.Random(seed)
    past.trigger(**SETTINGS[seed])
    times = sorted(chance.sample(range(400), 60))
    past.volts({when: chance.choice([10, 10, 10, 11.5, 13]) for when in times})
    past.wait_until(1000)
    fired = {from_datetime(event.fired_datetime) for event in Event.objects.all()}
    assert fired
    for when in chance.sample(times, 6):
        answer = ask(when)
        assert not {"would_fire", "cut_short"} & {finding.reason for finding in answer.findings}
        assert {one.fired for one in answer.trace.run.firings} <= fired
        assert at(when) not in fired or answer.findings[0].reason == "fired"


def test_a_trigger_on_a_shared_topic_that_records_no_events(past):
    past.trigger(creates_event=False)
    past.send(0, device=None, volts=10)
    assert ask(0, "anything").device is None
    assert said(0, "") == [("fired", "It did fire, at 10:00:00. The trigger records no events.")]
