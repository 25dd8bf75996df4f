"""What a records generator sends does not pass for a real reading, and keeps up with the clock."""

import pytest

from data_collection.models import Event
from generators.models import Generator
from infrastructure.errors import InputError
from infrastructure.outbox.models import Delivery
from infrastructure.times import MILLISECOND
from telemetry.bus.intake import publish
from tests.generators.records.support import HISTORY, LAST_VALUE, store
from tests.generators.records.test_live import report

HOOKS = """
triggers:
  - {key: real, variables: {t: /points/temp.value}, condition: t > 1, requested_data: &hook
      [{destination_url: "https://example.org/hook"}]}
  - {key: copy, variables: {t: /records/temp.value}, condition: t > 1, requested_data: *hook}
"""
PAST = HISTORY | {"start": "now-1m", "end": "now", "interval": "1m"}


def pause_for(live, length):
    (generator := Generator.objects.get()).pause()
    live.settle(length)
    generator.start()
    live.settle()


@pytest.mark.parametrize("method", [LAST_VALUE, PAST])
@pytest.mark.parametrize("deliver", [False, True])
def test_a_reading_counts_once_and_its_copy_posts_only_if_asked(live, method, deliver):
    store(method | {"autostart": False, "deliver": deliver}, more=HOOKS)
    report(live, 5, seconds_ago=1)
    Generator.objects.get().start()
    live.settle()
    assert live.heard("/points/temp", "value") == live.heard("/records/temp", "value") == [5]
    assert dict(Event.objects.values_list("trigger_key", "simulated")) == {"real": False, "copy": True}
    assert sorted(Delivery.objects.values_list("source", flat=True)) == ["copy"] * deliver + ["real"]


@pytest.mark.parametrize(
    ("config", "topic", "message"),
    [
        ({}, "/points/temp", {"assetId": "t1", "time": 1_700_000_000_000, "value": 5}),
        (
            {"method": "trigger_point"},
            "/points/temp",
            {"assetId": "t1", "time": 1_700_000_000_000, "value": 5},
        ),
        ({"assets": ["m1"], "points": ["volts"]}, "/meter", {"device": "m1", "power": {"volts": 230}}),
    ],
)
def test_values_are_not_made_up_where_the_real_asset_reports(live, config, topic, message):
    publish(topic, [message])
    live.cacher.step()
    with pytest.raises(InputError, match="really reports on"):
        store(config)
    assert not Generator.objects.exists()


def test_a_run_pauses_once_its_asset_really_reports_unless_it_names_its_topic(live):
    store({}, {"assets": ["t2"]}, {"topic": "/points/{pointId}"})
    live.settle()
    report(live, 5)
    live.settle("1s")
    assert [generator.status for generator in Generator.objects.all()] == ["paused", "running", "running"]


@pytest.mark.parametrize(
    ("config", "gaps"),
    [
        ({}, [3600, 1]),
        ({"start": "now-1h"}, [3600, 1]),
        ({"start": "2020-01-01T00:00:00Z"}, [1, 1]),
        ({"start": "now-1d", "interval": "1m"}, [60, 60]),
    ],
)
def test_after_a_pause_only_times_that_follow_the_clock_skip_ahead(live, config, gaps):
    store(config)
    live.settle()
    pause_for(live, "1h")
    live.settle("1s")
    first, second, third = live.heard("/points/temp", "time")
    assert [(second - first) / 1000, (third - second) / 1000] == gaps


def test_history_that_follows_the_clock_reads_what_came_during_a_pause(live):
    store(HISTORY | {"every": "1m", "interval": "1m", "end": "now+1d"})
    live.settle()
    (generator := Generator.objects.get()).pause()
    for value in range(10):
        report(live, value)
        live.settle("1m")
    generator.start()
    live.settle("1m")
    assert live.heard("/records/temp", "value") == list(range(10))
    assert live.now // MILLISECOND - live.heard("/records/temp", "time")[-1] == 120_000


def test_a_replay_of_the_past_keeps_its_pace_after_a_pause(live):
    for value in range(5):
        report(live, value, seconds_ago=10 - 2 * value)
    store(HISTORY | {"start": "now-10s", "end": "now"})
    live.settle()
    pause_for(live, "1h")
    assert live.heard("/records/temp", "value") == [0, 1]
