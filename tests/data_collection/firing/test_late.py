"""Readings that come late, and points that are written again."""

import pytest

from data_collection.requested_data import RequestedDataRule
from infrastructure.times import SECOND
from telemetry.messages import Batch, Series
from telemetry.topics import TopicSettings
from tests.data_collection.firing.bench import Bench, trigger


def after_a_gap(*triggers, buffer, live=20, at=1000):
    bench = Bench(*triggers)
    for time in (0, 10, at):
        bench.send(time, ts=time, t=live if time == at else 20)
    for time, value in buffer:
        bench.send(at + 1, ts=time, t=value)
    bench.send(at + 10, ts=at + 10, t=live)
    bench.wait(at + 100)
    return bench


@pytest.mark.parametrize(
    ("options", "buffer", "events"),
    [
        ({"fire": "once"}, [(100, 95), (200, 20), (300, 95), (400, 20)], [(100, 100, 200), (300, 300, 400)]),
        ({"hold": "150s"}, [(100, 95), (200, 20), (900, 95)], []),
        ({"hold": "150s"}, [(100, 20), (700, 95)], [(700, 850, 1000)]),
        ({"clear": "t < 50"}, [(100, 95), (200, 70), (300, 20)], [(100, 100, 300)]),
        ({"clear_hold": "150s"}, [(100, 95), (200, 20), (300, 95), (400, 20), (900, 20)], [(100, 100, 400)]),
        ({"fire": "once"}, [(100, 95), (200, 20)] * 3, [(100, 100, 200)]),
        ({"fire": "once"}, [(400, 20), (300, 95), (200, 95), (100, 95)], [(300, 300, 400)]),
    ],
)
def test_late_readings_are_evaluated_among_themselves(options, buffer, events):
    bench = after_a_gap(trigger(**options), buffer=buffer)
    assert bench.events == [("a", *event) for event in events]
    assert all(event.late and event.values == {"t": 95} for event in bench.effects.opened)


def test_they_end_no_open_event_and_repeat_no_past_one():
    bench = after_a_gap(trigger(fire="once"), buffer=[(100, 20), (200, 20)], live=95)
    assert bench.events == [("a", 1000, 1000, None)]
    bench.send(1200, ts=1200, t=20)
    for time, value in [(1000, 95), (1010, 95), (1100, 20)]:
        bench.send(1300, ts=time, t=value)
    bench.wait(9000)
    assert bench.events == [("a", 1000, 1000, 1200)]


def test_one_reading_out_of_order_lasts_only_until_the_next():
    bench = Bench(trigger(hold="30s"))
    for time in range(200):
        bench.send(time, ts=time, t=20)
    bench.send(200, ts=50.5, t=95)
    bench.send(201, ts=201, t=20)
    bench.wait(9000)
    assert bench.events == []


def test_a_join_does_not_use_values_from_after_the_late_reading():
    bench = Bench(
        trigger(condition="t > 90 and open", variables={"t": "/m.t", "open": "/n.open"}, fire="once")
    )
    bench.send(1000, ts=1000, t=20)
    bench.send(1000, "/n", ts=1000, open=True)
    for time, value in [(100, 95), (200, 20)]:
        bench.send(1001, ts=time, t=value)
    bench.wait(9000)
    assert bench.events == []


@pytest.mark.parametrize(("at", "posts"), [(1000, 1), (100_000, 0)])
def test_an_old_episode_posts_nothing(at, posts):
    data = (RequestedDataRule("hook", "http://127.0.0.1/", {"t": "/m.t"}),)
    bench = after_a_gap(trigger(fire="once", requested_data=data), buffer=[(100, 95), (200, 20)], at=at)
    assert (len(bench.events), [post.payload for post in bench.effects.posts]) == (1, [{"t": 95}] * posts)


@pytest.mark.parametrize("options", [{}, {"fire": "once"}, {"count": 4, "within": "1h"}])
def test_points_that_are_written_again_fire_nothing_again(options):
    def write(received, points):
        payloads, times = [{"t": value} for _, value in points], [time * SECOND for time, _ in points]
        bench.engine.feed(
            Batch("/m", payloads, received * SECOND, times, [Series({"h": "a"}, "h=a")] * len(points))
        )

    bench, points = Bench(trigger(**options), topics=(TopicSettings("/m"),)), [(1, 95), (2, 96), (3, 97)]
    write(10, points)
    once = bench.events
    write(15, points)
    bench.wait(9000)
    assert bench.events == once and len(once) == {"": 3, "fire": 1, "count": 0}[next(iter(options), "")]
    write(9001, [(2, 96), (3, 99)])
    assert len(bench.events) == len(once) + ("fire" not in options)
