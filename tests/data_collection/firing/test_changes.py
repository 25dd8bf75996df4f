from dataclasses import replace

from telemetry.devices import DeviceSettings
from telemetry.zones import ZoneShape
from tests.data_collection.firing.bench import TOPICS, Bench, trigger

HOT = trigger(fire="once")


def test_a_change_leaves_other_triggers_alone():
    bench = Bench(trigger(hold="10s"))
    bench.send(0, t=95)
    bench.wait(5)
    bench.configure(trigger("cold", "t < 0"), trigger(condition="t>90", hold=10, event_type="Renamed"))
    bench.wait(20)
    assert bench.events == [("a", 0, 10, None)]


def test_a_trigger_that_is_removed_or_becomes_every_ends_its_events():
    bench = Bench(HOT, trigger("other", fire="once"))
    bench.send(0, t=95)
    bench.wait(7)
    bench.configure(trigger())
    assert bench.events == [("a", 0, 0, 7), ("a", 0, 0, 7)]


def test_a_new_trigger_finds_a_fault_in_a_field_that_nobody_watched():
    bench = Bench()
    bench.send(0, t=95)
    bench.send(1, other=1)
    bench.wait(5)
    bench.configure(HOT, trigger("each"), trigger("lost", "", silence="2s"))
    assert bench.events == [("a", 5, 5, None), ("a", 1, 3, None)]


def test_new_logic_keeps_open_what_still_holds_and_ends_the_rest():
    bench = Bench(HOT)
    bench.send(0, t=95)
    bench.send(0, id="b", t=99)
    bench.wait(5)
    bench.configure(trigger(condition="t > 97", fire="once"))
    assert bench.events == [("a", 0, 0, 5), ("b", 0, 0, None)]


def test_a_longer_silence_ends_the_event_and_fires_later():
    bench = Bench(trigger("lost", "", silence="10s"))
    bench.send(0, t=1)
    bench.wait(20)
    bench.configure(trigger("lost", "", silence="15s"))
    bench.configure(trigger("lost", "", silence="50s"))
    bench.wait(60)
    assert bench.events == [("a", 0, 10, 20), ("a", 0, 50, None)]


def test_a_changed_attribute_rechecks_that_device():
    warm = trigger(condition="t > limit", variables={"t": "/m.t", "limit": "$DEVICE$.limit"}, fire="once")
    bench = Bench(warm, devices=(DeviceSettings("a", {"limit": 10}),))
    bench.send(0, t=5)
    bench.send(1, t=6)
    bench.configure(warm, devices=(DeviceSettings("a", {"limit": 4}),))
    bench.wait(3)
    bench.configure(warm, devices=(DeviceSettings("a", {"limit": 9}),))
    assert bench.events == [("a", 1, 1, 3)]


def test_a_changed_zone_rechecks_its_triggers():
    def yard(size):
        ring = [[0, 0], [size, 0], [size, size], [0, size]]
        return (ZoneShape.from_geojson("yard", {"type": "Polygon", "coordinates": [ring]}),)

    away = trigger(condition='not inside(t, t, "yard")', fire="once")
    bench = Bench(away, zones=yard(10))
    bench.send(0, t=5)
    bench.wait(2)
    bench.configure(away, zones=yard(1))
    assert bench.events == [("a", 2, 2, None)]


def test_retiring_a_device_ends_its_events_and_drops_its_state():
    rules = (HOT, trigger("lost", "", silence="10s"))
    bench = Bench(*rules)
    bench.send(0, t=95)
    bench.wait(3)
    bench.configure(*rules, devices=(DeviceSettings("a", retired=True),))
    bench.send(4, t=95)
    bench.wait(100)
    assert bench.events == [("a", 0, 0, 3)]
    changes = bench.engine.take_changes()
    assert (changes.dropped, changes.devices) == ([("/m", "a")], {})


def test_another_device_field_starts_the_topic_afresh():
    bench = Bench(HOT)
    bench.send(0, t=95, robot="r")
    bench.wait(3)
    bench.configure(HOT, topics=(replace(TOPICS[0], device_field="robot"),))
    bench.send(4, t=95, robot="r")
    assert bench.events == [("a", 0, 0, 3), ("r", 4, 4, None)]


def test_an_event_of_no_device_gives_way_once_a_topic_turns_out_to_have_devices():
    alarm = trigger(condition="t > 90 or fire", variables={"t": "/new.t", "fire": "/site.fire"}, fire="once")
    bench = Bench(alarm)
    bench.send(0, "/site", fire=True)
    bench.send(5, "/new", device="r", t=1)
    bench.send(9, "/site", fire=False)
    assert bench.events == [(None, 0, 0, 5), ("r", 5, 5, 9)]


def test_a_variable_may_use_the_pulsar_spelling():
    bench = Bench(trigger(variables={"t": "persistent://public/default/_cold_store_temp.t"}))
    bench.send(0, "/cold_store/temp", t=95)
    bench.send(1, "/cold/store/temp", t=95)
    assert bench.events == [(None, 0, 0, None)]
    assert "Rename one" in bench.engine.take_effects().rejections[0].reason
