from dataclasses import replace

from infrastructure.times import SECOND
from telemetry.devices import DeviceSettings
from tests.data_collection.firing.bench import TOPICS, Bench, trigger

LOST = trigger("lost", "", silence="10s")


def test_a_late_message_counts_as_heard():
    bench = Bench(LOST)
    bench.send(100, ts=100, t=1)
    bench.send(108, ts=50, t=1)
    bench.wait(200)
    assert bench.events == [("a", 108, 118, None)]


def test_a_message_without_the_variable_or_on_a_shared_topic_does_not():
    bench = Bench(trigger("lost", "", {"t": "/m.t", "open": "/site.open"}, silence="10s"))
    bench.send(0, t=1)
    bench.send(5, other=1)
    bench.send(6, "/site", open=True)
    bench.wait(100)
    assert bench.events == [("a", 0, 10, None)]


def test_an_unknown_condition_does_not_stop_it():
    bench = Bench(trigger("lost", "t > 5", silence="10s"))
    bench.send(0, t=None)
    bench.wait(100)
    assert bench.events == [("a", 0, 10, None)]


def test_an_outage_and_a_minute_after_it_do_not_count():
    bench = Bench(LOST)
    bench.send(0, t=1)
    bench.send(0, id="b", t=1)
    bench.outage(4)
    bench.wait(5000)
    bench.outage(5000, ended=True)
    for second in range(5059, 5100, 5):
        bench.send(second, id="b", t=1)
    assert bench.events == [("a", 0, 5066, None)]


def test_an_outage_of_other_topics_counts_for_nothing():
    bench = Bench(LOST)
    bench.send(0, t=1)
    bench.outage(4, topics=("/fleet/*",))
    bench.wait(100)
    assert bench.events == [("a", 0, 10, None)]


def test_an_expected_device_is_silent_from_when_it_is_listed():
    bench = Bench(LOST)
    bench.wait(50)
    listed = (DeviceSettings("ghost", expected_on=("/m",)), DeviceSettings("other", expected_on=("/n",)))
    bench.configure(LOST, devices=listed)
    bench.wait(100)
    bench.configure(LOST, trigger(), devices=listed)
    bench.send(120, id="ghost", t=1)
    assert bench.events == [("ghost", 50, 60, 120)]


def test_max_delay_makes_it_wait_longer():
    bench = Bench(LOST, topics=(replace(TOPICS[0], max_delay=100 * SECOND),))
    bench.send(0, t=1)
    bench.send(110, t=1)
    bench.wait(221)
    assert bench.events == [("a", 110, 120, None)]
