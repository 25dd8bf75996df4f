import json
import time

import pytest
from django.core.management import call_command

from cacher.live import Cacher, loop, write_behind
from cacher.live.idempotency import forget_old_keys
from cacher.live.lease import LeaseLostError
from cacher.models import Heartbeat, Lease, SeenKey
from data_collection.factories import factories
from data_collection.models import Event
from infrastructure.errors import InputError
from infrastructure.times import SECOND, from_datetime
from telemetry.bus.connection import get_bus
from telemetry.bus.contract import BusMismatchError, Entry
from telemetry.bus.heartbeat import FIRST
from telemetry.bus.intake import publish
from telemetry.messages import Origin
from telemetry.models import LastValues


def make_trigger(key="hot", condition="t > 90", **settings):
    variable = factories.ConditionVariableFactory(variable="t : /m.t")
    return factories.TriggerFactory(key=key, condition=condition, condition_variables=[variable], **settings)


def restart(cacher):
    cacher.stop()
    assert cacher.start()


def heartbeat(body=b""):
    get_bus().publish([Entry("", body, "pulse")])


def test_a_message_sent_after_a_change_meets_it(cacher):
    trigger = make_trigger(fire="once")
    publish("/m", {"t": 95})
    cacher.step()
    assert Event.objects.get().end_datetime is None
    trigger.is_active = False
    trigger.save()
    cacher.step()
    assert Event.objects.get().end_datetime is not None


def test_a_pending_hold_and_an_open_event_survive_a_restart(wait, cacher):
    make_trigger(hold="30s")
    publish("/m", {"t": 95})
    cacher.step()
    restart(cacher)
    wait(31)
    cacher.step()
    restart(cacher)
    publish("/m", {"t": 5})
    cacher.step()
    event = Event.objects.get()
    assert [
        (moment - event.start_datetime).seconds for moment in (event.fired_datetime, event.end_datetime)
    ] == [30, 31]


def test_a_commit_that_fails_leaves_nothing_and_is_made_again(cacher, monkeypatch):
    make_trigger()
    publish("/m", {"t": 95}, key="k")
    with monkeypatch.context() as broken, pytest.raises(ZeroDivisionError):
        broken.setattr(loop, "save_state", lambda *_: 1 / 0)
        cacher.step()
    assert not Event.objects.exists()
    restart(cacher)
    cacher.step()
    restart(cacher)
    cacher.step()
    assert Event.objects.count() == 1


def test_events_made_by_hand_and_by_the_engine_share_their_ids(cacher):
    make_trigger()
    for _ in range(2):
        publish("/m", {"t": 95})
        cacher.step()
        factories.EventFactory()
    assert list(Event.objects.order_by("id").values_list("id", flat=True)) == [1, 2, 3, 4]


def test_a_second_cacher_stands_by_and_a_fenced_one_cannot_commit(cacher, monkeypatch):
    make_trigger()
    standby = Cacher()
    assert not standby.start()
    monkeypatch.setattr("cacher.live.members.EXPIRES_AFTER", -1)
    assert standby.start()
    publish("/m", {"t": 95})
    with pytest.raises(LeaseLostError):
        cacher.step()
    standby.step()
    standby.close()
    assert Event.objects.count() == 1


def test_another_bus_stops_the_cacher_until_it_is_told_to_go_on(cacher, settings, tmp_path):
    make_trigger()
    publish("/m", {"t": 95})
    cacher.step()
    settings.TIDEGATE_HOME = tmp_path
    publish("/m", {"t": 96})
    restart(cacher)
    with pytest.raises(BusMismatchError):
        cacher.step()
    call_command("message_cacher", new_bus=True)
    restart(cacher)
    cacher.step()
    assert Event.objects.count() == 2


def test_state_from_a_newer_release_is_refused(cacher):
    Lease.objects.update(state_format=99)
    with pytest.raises(InputError, match="newer Tidegate"):
        restart(cacher)


@pytest.mark.parametrize("down_for", [6, 3600])
@pytest.mark.parametrize("cacher_is_first", [True, False])
def test_time_when_all_was_down_is_no_silence(wait, cacher, down_for, cacher_is_first):
    make_trigger("lost", "", silence="2s")
    heartbeat(FIRST)
    publish("/m", {"t": 1})
    cacher.step()
    wait(down_for)
    restart(cacher)
    if cacher_is_first:
        cacher.step()
    heartbeat(FIRST)
    for _ in range(31):
        wait(2)
        heartbeat()
    cacher.step()
    assert not Event.objects.exists()
    wait(1)
    cacher.step()
    assert Event.objects.count() == 1


def test_time_when_only_the_cacher_was_down_is(wait, cacher):
    make_trigger("lost", "", silence="20s")
    publish("/m", {"t": 1})
    for _ in range(15):
        heartbeat()
        wait(2)
    publish("/m", {"t": 1})
    restart(cacher)
    cacher.step()
    event = Event.objects.get()
    assert [
        (moment - event.start_datetime).seconds for moment in (event.fired_datetime, event.end_datetime)
    ] == [20, 30]


def test_keys_expire_but_for_a_generators_last(wait, cacher, monkeypatch):
    monkeypatch.setattr("cacher.live.idempotency.NEWEST_KEYS_KEPT", 1)
    origin = Origin("fleet", 1, 1)
    publish("/m", {}, key="old")
    publish("/m", {}, key="run:1", origin=origin)
    wait(3600)
    publish("/m", {}, key="run:2", origin=origin)
    wait(2 * 86400)
    publish("/m", {}, key="new")
    cacher.step()
    Heartbeat.objects.update(read_up_to=cacher.read_up_to)
    forget_old_keys()
    assert sorted(SeenKey.objects.values_list("run", flat=True)) == ["", "run"]


def test_last_values_that_waited_to_be_written_survive_a_crash(wait, cacher, monkeypatch):
    def stored():
        return {row.device: json.loads(row.values)["t"] for row in LastValues.objects.all()}

    monkeypatch.setattr(write_behind, "ROWS_AT_ONCE", 1)
    make_trigger(condition="t > prev(t) + 10")
    for values in (
        {"a": 0, "b": 0},
        {"a": 1, "b": 1},
        {"a": 9, "b": 9},
        {"a": 18, "b": 50},
        {"a": 27, "b": 5},
    ):
        wait(1)
        publish("/m", [{"device": device, "t": value} for device, value in values.items()])
        cacher.step()
    assert stored() == {"a": 0, "b": 0}
    restart(cacher)
    assert stored() == {"a": 27, "b": 5}
    for value in (36, 37, 38):
        publish("/m", [{"device": "a", "t": value}, {"device": "b", "t": value - 30}])
        cacher.step()
    assert stored() == {"a": 27, "b": 5}
    for _ in range(2):
        cacher.step()
    assert stored() == {"a": 38, "b": 8}
    assert [event.values for event in Event.objects.all()] == [{"t": 50}]


def test_timers_run_on_while_the_machines_clock_is_behind_and_until_it_is_put_right(wait, cacher):
    make_trigger(hold="30s")
    publish("/m", {"t": 95})
    cacher.step()
    wait(-(10**9))
    restart(cacher)
    for _ in range(4):
        cacher.step()
        wait(10)
    first = Event.objects.get()
    wait(10**9 + 500)
    publish("/m", {"t": 5})
    cacher.step()
    assert (Event.objects.get().end_datetime - first.start_datetime).seconds == 540


def test_there_is_a_way_back_from_a_wrong_future(wait, cacher):
    make_trigger(fire="once")
    wait(10**8)
    publish("/m", {"t": 95})
    cacher.step()
    wait(-(10**8))
    call_command("message_cacher", reset_clock=True)
    restart(cacher)
    publish("/m", {"t": 95})
    cacher.step()
    future, present = Event.objects.order_by("id")
    assert (future.is_open, future.end_datetime) == (False, future.fired_datetime)
    assert (present.is_open, from_datetime(present.fired_datetime) // SECOND) == (
        True,
        time.time_ns() // SECOND,
    )
