from tests.data_collection.firing.bench import Bench, trigger


def send_all(bench, readings):
    for second, value in readings:
        bench.send(second, t=value)


def test_a_count_starts_afresh_after_it_fires():
    bench = Bench(trigger(count=2, within="10s"))
    send_all(bench, [(0, 95), (11, 95), (12, 5), (21, 95), (22, 95), (23, 95)])
    assert [fired for _, _, fired, _ in bench.events] == [21, 23]


def test_a_count_can_open_an_episode():
    bench = Bench(trigger(count=2, within="10s", fire="once"))
    send_all(bench, [(0, 95), (1, 5), (2, 95), (3, 95), (4, 5), (5, 95)])
    assert bench.events == [("a", 2, 2, 4)]


def test_clear_hold_times_the_clear_expression():
    bench = Bench(trigger(clear="t < 80", clear_hold="10s"))
    send_all(bench, [(0, 95), (1, 70), (5, 85), (20, 70), (25, 70)])
    assert bench.events == [("a", 0, 0, None)]
    bench.wait(30)
    assert bench.events == [("a", 0, 0, 20)]


def test_a_stale_value_cancels_a_hold_and_a_fresh_one_starts_it_again():
    bench = Bench(trigger(hold="10s", max_age="5s"))
    send_all(bench, [(0, 95), (6, 95), (11, 95), (15, 95)])
    bench.wait(100)
    assert bench.events == [("a", 6, 16, None)]


def test_a_hold_survives_a_stale_value_that_it_does_not_rest_on():
    both = {"t": "/m.t", "u": "/n.u"}
    bench = Bench(trigger(condition="t > 90 or u", variables=both, hold="10s", max_age="5s"))
    bench.send(0, "/n", u=True)
    send_all(bench, [(1, 95), (5, 95), (9, 95)])
    bench.wait(100)
    assert bench.events == [("a", 0, 10, None)]


def test_age_and_rate_are_in_seconds():
    both = {"t": "/m.t", "u": "/n.u"}
    bench = Bench(trigger(condition="rate(t) == 5 and age(u) == 4", variables=both))
    bench.send(0, "/n", u=1)
    send_all(bench, [(0, 0), (2, 10), (3, None), (4, 20), (6, 30)])
    assert bench.events == [("a", 4, 4, None)]


def test_last_lets_a_command_stand_while_readings_must_be_fresh():
    both = {"t": "/m.t", "go": "/n.go"}
    bench = Bench(trigger(condition="last(go) and t == 0", variables=both, hold="10s", max_age="5s"))
    bench.send(0, "/n", go=True)
    send_all(bench, [(100, 0), (200, 0), (204, 0), (208, 0)])
    bench.wait(300)
    assert bench.events == [("a", 200, 210, None)]
