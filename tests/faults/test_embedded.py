"""kill -9 of `tidegate up`'s processes. FAULT_SEED picks other moments."""

import os
import random
from functools import partial
from itertools import islice

import pytest

from infrastructure.times import SECOND, parse_time
from tests.faults import traffic
from tests.support.effort import EFFORT
from tests.support.receiver import Receiver
from tests.support.services import wait_until

pytestmark = [pytest.mark.faults, pytest.mark.timeout(900)]
SEED = int(os.getenv("FAULT_SEED", "1"))
TOPIC = "/fleet/status"


def kill_everything(system):
    system.kill_all()
    system.up()


def test_every_accepted_message_gives_its_events_and_deliveries_once(system):
    chance, sent, receiver = random.Random(SEED), traffic.messages(30_000, SEED), Receiver()
    traffic.apply(system, {"triggers": traffic.triggers_on(TOPIC, receiver)})
    assert system.token
    system.up()
    traffic.publish_until_accepted(system, "/warm-up", {}, "first")
    traffic.wait_for_count(system, "/warm-up", 1)
    faults = [partial(system.kill, "message_cacher")] * 2 + [partial(kill_everything, system)]
    faults *= min(EFFORT, 3)
    chance.shuffle(faults)

    send = partial(traffic.publish_until_accepted, system, TOPIC)
    shares = traffic.publish_through(faults, sent, send, chance)
    for count in islice(shares, 2):
        traffic.wait_for_count(system, TOPIC, count)
    wait_until(lambda: "Could not send webhook" in system.output, "a delivery to fail")
    with receiver:  # it was down until now
        for count in shares:
            traffic.wait_for_count(system, TOPIC, count)
        traffic.wait_for_spikes(receiver, sent)

    expected = traffic.undisturbed_events(system, TOPIC, sent)
    assert expected.total() > 1000
    assert traffic.recorded_events(system) == expected
    assert traffic.messages_counted(system, TOPIC) == len(sent)
    assert system.output.count("Started message_cacher") == 1 + len(faults)


@pytest.mark.long
def test_a_hold_that_was_pending_still_fires(system):
    trigger = {"key": "hot", "variables": {"temp": f"{TOPIC}.temp"}, "condition": "temp > 90", "hold": "8s"}
    traffic.apply(system, {"triggers": [trigger]})
    assert system.token
    system.up()
    traffic.publish_until_accepted(system, "/warm-up", {}, "first")
    traffic.wait_for_count(system, "/warm-up", 1)
    traffic.publish_until_accepted(system, TOPIC, {"device": "r1", "temp": 95}, "hot")
    traffic.wait_for_count(system, TOPIC, 1)
    assert traffic.events_of(system) == []

    kill_everything(system)

    [event] = wait_until(lambda: traffic.events_of(system), "the hold to fire")
    assert parse_time(event["fired_datetime"]) - parse_time(event["start_datetime"]) == 8 * SECOND
