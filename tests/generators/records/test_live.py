import orjson
import pytest
from django.core.exceptions import ValidationError

from generators.assets.models import Asset
from generators.models import Generator
from infrastructure.times import MILLISECOND, to_iso
from telemetry.bus.intake import publish
from telemetry.history.replay import batches_after
from tests.generators.records.support import HISTORY, LAST_VALUE, ON_TEMP, store, values

COPIES = {"topic": "/copies"}
OWN = {"topic": "/points/{pointId}"}


def report(live, value, seconds_ago=0, asset="t1"):
    time = live.now // MILLISECOND - seconds_ago * 1000
    publish("/points/temp", [{"assetId": asset, "time": time, "value": value}])
    live.cacher.step()


def simulated(topic):
    return [batch.origin.simulated for _, batch in batches_after(0, [topic]) for _ in batch.payloads]


def test_a_live_run_sends_what_the_simulated_clock_gives_even_across_a_pause(live):
    drawing = {"assets": ["t1", "t2"], "value": "random"}
    store(drawing)
    first = live.now // MILLISECOND
    live.settle()
    (generator := Generator.objects.get()).pause()
    live.settle("1h")
    generator.start()
    live.settle()
    live.settle("1s")
    assert live.heard("/points/temp", "value") == values(drawing)
    assert live.heard("/points/temp", "time")[::2] == [first, first + 3_600_000, first + 3_601_000]


def test_what_is_read_from_the_cache_is_marked_as_simulated(live):
    store(
        LAST_VALUE
        | COPIES
        | {"assets": ["m1", "t1", "t2"], "max_age": "1m", "if_missing": "mock", "autostart": False},
        {"assets": ["m1"], "limit": 1},
    )
    live.settle()
    report(live, 21.5, seconds_ago=30)
    report(live, 9, seconds_ago=90, asset="t2")
    Generator.objects.get(key="g0").start()
    live.settle()
    assert (live.heard("/copies", "value"), simulated("/copies")) == ([0, 21.5, None], [True] * 3)


def test_a_value_that_is_sent_again_on_its_own_topic_still_grows_old(live):
    report(live, 5)
    store(LAST_VALUE | OWN | {"max_age": "2s"})
    for wait in (0, "1s", "1s", "1s", "1s"):
        live.settle(wait)
    assert live.heard("/points/temp", "value") == [5] * 4


def test_mocks_do_not_shut_out_a_device_whose_messages_lag(live):
    store(LAST_VALUE | OWN | {"if_missing": "mock"})
    for wait in (0, "1s", "1s", "1s"):
        live.settle(wait)
    report(live, 7, seconds_ago=2)
    live.settle("1s")
    assert live.heard("/points/temp", "value") == [None] * 4 + [7, 7]


def test_history_is_read_to_its_end_and_a_second_run_does_not_find_the_first_ones_records(live):
    for value, seconds_ago in enumerate((61, 60, 31, 11, 10)):
        report(live, value, seconds_ago)
    span = {"start": to_iso(live.now - 60 * 10**9), "end": to_iso(live.now - 10 * 10**9), "interval": "30s"}
    store(HISTORY | OWN | span)
    generator = Generator.objects.get()
    for _ in range(2):
        live.settle()
        live.settle("1s")
        assert generator.status == "finished"
        generator.start()
    assert live.heard("/points/temp", "value")[5:] == [1, 2, 3] * 2


def test_a_range_with_too_many_records_pauses_the_run_and_loses_none(live, monkeypatch):
    for value in range(3):
        report(live, value, 5)
    store(HISTORY | COPIES | {"start": "now-10s", "end": "now", "interval": "1m"})
    generator = Generator.objects.get()
    with monkeypatch.context() as patch:
        patch.setattr("generators.records.methods.MAX_RECORDS", 2)
        live.settle()
    assert "Choose a shorter interval" in generator.run.note
    generator.start()
    live.settle()
    assert live.heard("/copies", "value") == [0, 1, 2]


def test_real_messages_fire_it_until_one_stops_it_and_it_resumes_after_that_one(live):
    store(ON_TEMP | {"preconditions": "value > 0", "on_error": "stop", "limit": 2})
    generator = Generator.objects.get()
    for value in (1, -1, 2, 3):
        report(live, value)
    live.settle("1s")
    assert (live.heard("/points/rpm", "value"), generator.status) == ([0], "paused")
    generator.start()
    live.settle("1s")
    assert (live.heard("/points/rpm", "value"), generator.status) == ([0, 1], "finished")


def test_a_bound_point_fires_it_and_is_read_from_a_devices_own_messages(live):
    store(
        LAST_VALUE | COPIES | {"every": None, "input_point": "volts", "assets": ["m1"], "points": ["volts"]}
    )
    for message in ({"power": {"volts": 230}}, {"door": "open"}, {"device": "other", "power": {"volts": 1}}):
        publish("/meter", [{"device": "m1"} | message])
    live.cacher.step()
    live.settle("1s")
    assert live.heard("/copies", "value") == [230]


def test_a_run_follows_the_registry_and_pauses_once_it_has_no_asset(live):
    store({"assets": None, "asset_tags": {"site": "south"}})
    live.settle()
    Asset.objects.filter(device__name="m1").update(tags={"site": "south"})
    live.settle("1s")
    assert live.heard("/points/temp", "assetId") == ["t2", "m1", "t2"]
    Asset.objects.all().delete()
    live.settle("1s")
    assert "No asset in service matches" in Generator.objects.get().run.note


def test_the_api_refuses_a_wrong_config_with_its_path_and_the_model_a_cycle(api):
    store(ON_TEMP)
    config = Generator.objects.get().config
    answer = api.post(
        "/api/generators/", {"key": "a", "kind": "records", "config": config | {"points": ["x"]}}
    )
    assert answer.status_code == 400 and "points[0]" in orjson.dumps(answer.json()).decode()
    with pytest.raises(ValidationError, match="for ever"):
        Generator(key="b", kind="records", config=config | {"input_point": "rpm", "points": ["temp"]}).save()


def test_each_item_of_a_split_message_fires_it_once(live):
    store(
        ON_TEMP | {"input_point": "volts"},
        more="topics: {/meter: {each: readings, device_field: device}}",
    )
    publish("/meter", [{"device": "m1", "readings": [{"power": {"volts": volts}} for volts in (230, 231)]}])
    live.cacher.step()
    live.settle("1s")
    assert live.heard("/points/rpm", "value") == [0, 1]
