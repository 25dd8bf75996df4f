from dataclasses import replace

import pytest

from data_collection.requested_data import RequestedDataRule
from infrastructure.errors import InputError
from infrastructure.times import SECOND
from telemetry.devices import DeviceSettings
from telemetry.messages import Origin
from tests.data_collection.firing.bench import TOPICS, Bench, trigger

LEVELS = {"warning": "t > 100", "Critical": "t > 120"}


def rises(bench):
    return [(one.id, one.before, one.level, one.time / SECOND, one.values) for one in bench.effects.raised]


def test_the_one_event_rises_and_never_falls():
    bench = Bench(trigger(levels=LEVELS))
    for second, value in enumerate([95, 96, 105, 95, 105, 125, 130, 5, 125]):
        bench.send(second, t=value)
    assert bench.events == [("a", 0, 0, 7), ("a", 8, 8, None)]
    assert rises(bench) == [(1, "info", "warning", 2, {"t": 105}), (1, "warning", "critical", 5, {"t": 125})]
    assert [event.level for event in bench.effects.opened] == ["", "critical"]


def test_a_level_that_its_type_has_already_is_no_rise():
    bench = Bench(trigger(levels=LEVELS), event_types={"hot": "error"})
    for second, value in enumerate([105, 106, 125]):
        bench.send(second, t=value)
    assert (bench.effects.opened[0].level, rises(bench)) == ("", [(1, "error", "critical", 2, {"t": 125})])


def test_it_rises_by_timer_and_by_an_edit():
    bench = Bench(trigger(fire="once", levels={"error": "since(t <= 90) > 60"}))
    bench.send(0, t=5)
    bench.send(1, t=95)
    bench.wait(100)
    bench.configure(trigger(levels={"critical": "t > 94"}))
    assert [rise[2:4] for rise in rises(bench)] == [("error", 60), ("critical", 100)]


def test_a_late_episode_has_the_highest_level_that_it_reached():
    bench = Bench(trigger(levels=LEVELS))
    for time, value in [(0, 5), (100, 5), (10, 95), (11, 125), (12, 95), (13, 5)]:
        bench.send(100, ts=time, t=value)
    assert [(event.late, event.level) for event in bench.effects.opened] == [(True, "critical")]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"levels": {"critcal": "t > 1"}}, 'Did you mean "critical"'),
        ({"levels": {"info": "t > 1"}}, "cannot rise to"),
        ({"levels": {"error": " "}}, "needs a condition"),
        ({"levels": {"error": "u > 1"}}, "not one of its variables"),
        ({"levels": ["error"]}, "are written as"),
        ({"levels": LEVELS, "fire": "every"}, 'Remove "fire: every"'),
        ({"levels": LEVELS, "silence": "1m"}, "both silence and levels"),
        ({"levels": LEVELS, "creates_event": False}, "creates no event"),
        ({"levels": LEVELS, "condition": "fleet_max(t) > 1"}, "either each device or the fleet"),
        ({"requested_data": (RequestedDataRule("r", "$EVENT$", {}, "end"),)}, "makes events that end"),
    ],
)
def test_mistakes(given, said):
    with pytest.raises(InputError, match=said):
        trigger(**given)


def pump(condition="t > default(limit, 90)", **settings):
    text = {"text": "$TEXT$ {state} {level} after {duration} from {values.t}", "now": "/m.t"}
    data = RequestedDataRule("start", "http://pumps.invalid/{device}", text, "end")
    variables = {"t": "/m.t", "limit": "$DEVICE$.limit"}
    return trigger(
        condition=condition, variables=variables, requested_data=(data,), **{"fire": "once"} | settings
    )


@pytest.mark.parametrize(
    ("change", "reason", "is_sent"),
    [
        (lambda bench: bench.send(9, t=5), "cleared", True),
        (lambda bench: bench.configure(pump("t > 99")), "trigger_changed", True),
        (lambda bench: bench.configure(pump("", silence="1h")), "trigger_changed", False),
        (lambda bench: bench.configure(), "trigger_deleted", False),
        (
            lambda bench: bench.configure(pump(), devices=(DeviceSettings("a", {"limit": 99}),)),
            "device_changed",
            True,
        ),
        (
            lambda bench: bench.configure(pump(), devices=(DeviceSettings("a", retired=True),)),
            "device_retired",
            False,
        ),
        (
            lambda bench: bench.configure(pump(), topics=(replace(TOPICS[0], device_field="x"),)),
            "topic_changed",
            False,
        ),
    ],
)
def test_why_it_ended_and_whether_that_shows_the_trouble_to_be_over(change, reason, is_sent):
    bench = Bench(pump())
    bench.send(0, t=95)
    change(bench)
    assert [end.reason for end in bench.effects.ended] == [reason]
    assert len(bench.effects.posts) == is_sent
    assert bench.effects.retired == ["a"] * (reason == "device_retired")


def test_at_the_end_placeholders_tell_of_the_event_and_fields_of_the_present():
    bench, simulated = Bench(pump(clear_hold="5s", levels=LEVELS)), Origin("g", 1, 1)
    bench.send(0, t=95, origin=simulated)
    bench.send(1, t=105)
    bench.send(90, t=5)
    assert bench.effects.posts == []
    bench.wait(100)
    [post] = bench.effects.posts
    assert (post.payload, post.origin) == ({"text": "ended warning after 1m30s from 95", "now": 5}, simulated)


def test_a_silence_acts_when_it_is_heard_even_with_no_event():
    bench = Bench(pump("", silence="10s", creates_event=False))
    for second in (0, 5, 60, 61):
        bench.send(second, t=1)
    assert [post.fired / SECOND for post in bench.effects.posts] == [60]
