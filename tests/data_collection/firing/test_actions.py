import pytest

from data_collection.requested_data import RequestedDataRule
from telemetry.messages import Origin
from tests.data_collection.firing.bench import Bench, trigger

ON_EVENTS = {"source": "/tidegate/events.trigger"}


def data(url="$EVENT$", **payload):
    return (RequestedDataRule("data", url, payload),)


def test_a_payload_is_filled_in_from_the_message_and_the_last_values():
    asked = data(
        "https://example.com/hook",
        event="$EVENT$",
        at="$TIME$",
        nested={"who": "$DEVICE$", "list": ["/m.t", "/m.none", 3, True]},
        other="/n.zone",
        missing="/n.none",
    )
    bench = Bench(trigger(requested_data=asked))
    bench.send(0, "/n", zone="dock")
    bench.send(1, "/n", id="b", zone="yard")
    bench.send(5, ts=2, t=95)
    assert bench.effects.posts[0].payload == {
        "event": "http://localhost:8000/api/events/1/",
        "at": "1970-01-01T00:00:05Z",
        "nested": {"who": "a", "list": [95, None, 3, True]},
        "other": "dock",
    }


def test_a_hold_keeps_the_overrides_of_the_message_that_began_it():
    bench = Bench(trigger(hold="10s", requested_data=data(at="$TIME$")), event_types={"Fire": "info"})
    bench.send(100, t=95, event_type="Fire", start_datetime=50)
    bench.wait(200)
    [event] = bench.effects.opened
    assert (event.event_type, event.metadata) == ("Fire", {"at": "1970-01-01T00:01:50Z"})
    assert bench.events == [("a", 50, 110, None)]


def test_a_chained_trigger_adds_to_the_event_that_caused_it():
    note = trigger("note", "source == 'hot'", ON_EVENTS, creates_event=False, requested_data=data(t="/m.t"))
    bench = Bench(trigger(), note)
    bench.send(0, t=95)
    [added] = bench.effects.metadata
    assert (added.id, added.device, added.metadata) == (1, "a", {"t": 95})


@pytest.mark.parametrize("provided", [7, 7.0, " 7", "http://localhost:8000/api/events/7/"])
def test_a_provided_pk_is_a_number_or_the_events_url(provided):
    bench = Bench(trigger(creates_event=False, requested_data=data(t="/m.t")))
    bench.send(0, t=95, provided_pk=provided)
    assert [added.id for added in bench.effects.metadata] == [7]


@pytest.mark.parametrize("provided", [None, True, 1.5, 10**30, [1], "\0"])
def test_without_an_event_or_a_provided_pk_the_trigger_shows_an_error(provided):
    bench = Bench(trigger(creates_event=False, requested_data=data(t="/m.t")))
    bench.send(0, t=95, provided_pk=provided)
    assert "provided_pk" in bench.effects.health["hot"].last_error


def test_a_chain_stops_eight_deep():
    bench = Bench(trigger(), trigger("echo", "source != ''", ON_EVENTS))
    bench.send(0, t=95)
    assert [event.depth for event in bench.effects.opened] == list(range(1, 9))
    assert "8 deep" in bench.effects.health["echo"].last_error


def test_triggers_that_watch_each_other_do_not_explode():
    bench = Bench(trigger(), *(trigger(f"echo{n}", "source != ''", ON_EVENTS) for n in range(9)))
    bench.send(0, t=95)
    assert len(bench.events) == 1001


def test_events_chain_whichever_clock_they_ran_on():
    second = trigger("second", "source == 'hot'", ON_EVENTS, fire="once")
    bench = Bench(trigger(), trigger("lost", "", silence="10s"), second)
    bench.send(9000, ts=10, t=5)
    bench.send(9020, ts=30, t=95)
    assert [event.trigger for event in bench.effects.opened] == ["lost", "hot", "second"]


def test_an_event_is_simulated_if_any_of_its_values_is():
    origin = Origin("weather", 1, 1)
    bench = Bench(trigger(condition="t > wind", variables={"t": "/m.t", "wind": "/site.wind"}, hold="1s"))
    bench.send(0, "/site", origin=origin, wind=3)
    bench.send(1, t=95)
    bench.wait(5)
    assert bench.effects.opened[0].origin == origin


def test_errors_and_missing_values_are_counted_apart():
    bench = Bench(trigger(condition="t > u", variables={"t": "/m.t", "u": "/m.u"}))
    bench.send(0, t=1)
    bench.send(1, t="warm", u=3)
    health = bench.effects.health["hot"]
    assert (health.errors, sum(health.unknown.values()), health.unknown["u has no value yet"]) == (1, 2, 1)
    assert health.last_error.startswith("t > u:")
