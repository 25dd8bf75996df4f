from dataclasses import replace

from tests.data_collection.firing.bench import TOPICS, Bench, trigger

BOTH = {"t": "/m.t", "u": "/n.u"}


def test_a_short_hold_is_exact_at_todays_times():
    bench = Bench(trigger(hold="500ms"))
    bench.send(1767225700, ts=1767225600.1, t=95)
    bench.send(1767225700, ts=1767225600.6, t=5)
    assert bench.events == [("a", 1767225600.1, 1767225600.6, 1767225600.6)]


def test_a_reading_from_before_the_firing_retracts_it():
    bench = Bench(trigger(hold="10s"))
    bench.send(100, ts=100, t=95)
    bench.send(120, ts=105, t=5)
    assert bench.events == [("a", 100, 110, 110)]
    assert bench.effects.ended[0].retracted


def test_a_clock_that_is_stuck_does_not_put_a_hold_off():
    bench = Bench(trigger(hold="10s"))
    for second in range(100, 112):
        bench.send(second, ts=100, t=95)
    assert bench.events == [("a", 100, 110, None)]


def test_a_hold_fires_on_time_after_a_burst_has_moved_the_clock_on():
    bench = Bench(trigger(hold="60s"))
    bench.send(1000, ts=0, t=95)
    bench.send(1000, ts=50, t=95)
    bench.wait(1009)
    assert bench.events == []
    bench.wait(1010)
    assert bench.events == [("a", 0, 60, None)]


def test_a_set_back_clock_shifts_a_pending_hold():
    bench = Bench(trigger(hold="100s"))
    bench.send(9000, ts=9000, t=95)
    for second in (10, 40, 70, 99):
        bench.send(9000 + second, ts=second, t=95)
    assert bench.events == []
    bench.wait(9100)
    assert bench.events == [("a", 0, 100, None)]


def test_an_event_from_before_a_set_back_ends_no_earlier_than_it_fired():
    bench = Bench(trigger(fire="once"))
    bench.send(9000, ts=9000, t=95)
    for second in (10, 40, 70):
        bench.send(9000 + second, ts=second, t=5)
    assert bench.events == [("a", 9000, 9000, 9000)]
    assert not bench.effects.ended[0].retracted


def test_a_set_back_is_followed_on_the_devices_quiet_topic_too():
    bench = Bench(trigger(condition="t > 90 and u", variables=BOTH, hold="30s"))
    bench.send(9000, "/n", ts=9000, u=True)
    bench.send(9000, ts=9000, t=5)
    for second, value in [(10, 5), (70, 5), (80, 95), (90, 5), (100, 95), (130, 95)]:
        bench.send(9000 + second, ts=second, t=value)
    assert bench.events == [("a", 100, 130, None)]


def test_the_other_topic_is_evaluated_no_earlier_than_the_newest_time():
    bench = Bench(trigger(condition="t > 90 and u", variables=BOTH, fire="once"))
    bench.send(100, ts=100, t=95)
    bench.send(101, "/n", ts=95, u=True)
    assert bench.events == [("a", 100, 100, None)]


def test_a_shared_message_is_evaluated_at_each_devices_clock():
    bench = Bench(trigger(condition="t > 90 and open", variables={"t": "/m.t", "open": "/site.open"}))
    bench.send(1000, ts=1000, t=95)
    bench.send(1000, id="b", ts=10, t=95)
    bench.send(1005, "/site", open=True)
    assert bench.events == [("a", 1005, 1005, None), ("b", 15, 15, None)]


def test_a_backfill_has_its_own_cooldown_and_hides_no_live_firing():
    bench = Bench(trigger(cooldown="60s"))
    bench.send(1000, ts=1000, t=5)
    for time in (100, 110, 170):
        bench.send(1001, ts=time, t=95)
    bench.send(1002, ts=1002, t=95)
    assert [fired for _, _, fired, _ in bench.events] == [100, 170, 1002]


def test_late_and_far_ahead_messages_are_counted():
    bench = Bench(trigger())
    for time in (100, 100, 99, 399, 401):
        bench.send(100, ts=time, t=5)
    effects = bench.engine.take_effects()
    counts = effects.counts["/m"]
    assert (counts.messages, counts.oddities) == (5, {"late": 1, "ahead": 1})
    assert effects.accepted[-1].times == [401 * 10**9]


def test_received_never_goes_back():
    bench = Bench(trigger())
    bench.send(100, t=5)
    bench.send(90, t=95)
    assert bench.events == [("a", 100, 100, None)]


def test_a_newly_set_time_field_is_followed_at_once():
    bench = Bench(trigger(fire="once"), topics=(replace(TOPICS[0], time_field="none"),))
    bench.send(9000, ts=10, t=5)
    bench.configure(trigger(fire="once"))
    bench.send(9001, ts=11, t=95)
    assert bench.events == [("a", 11, 11, None)]
