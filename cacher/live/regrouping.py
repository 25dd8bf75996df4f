"""Changing the plan. It is asked for with a flag, and from then on no shard reads past the furthest one.

Once all stand at that cut, the stored state is that of one engine. The main shard gives that engine the rules that
have waited, and deals its state out anew.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace

import orjson
from django.db import connection, transaction
from django.db.models import Max

from cacher.engine.contract import FORMAT, Rules
from cacher.live.handover import unread
from cacher.live.kept_rules import REVISION, committed_revisions, keep, with_learned
from cacher.live.lease import LeaseHolder
from cacher.live.storage import (
    RulesNow,
    load_clocks,
    load_devices_on,
    load_records,
    load_rules_now,
    save_records,
)
from cacher.models import Handover, Heartbeat, Lease, StateRecord
from cacher.sharding.plan import EVENT_SHARD, Plan, make_plan
from cacher.sharding.regrouping import copies_for, regroup, topics_with_copies, with_copy
from cacher.sharding.share import COPIES, copy_key
from gateways.mqtt.receipts import copy_receipts
from infrastructure.models.counters import FIRST_UNCOMMITTED_ID, Counter
from telemetry.bus.connection import get_bus
from telemetry.bus.contract import MAIN_SHARD, BusUnavailableError, Positions
from telemetry.bus.shards import keep_read_to
from telemetry.cache.writer import withdraw_cache
from telemetry.models import Census, LastValues

ASKED = "regroup"
UNLOADED = "unloaded"  # marks a state that was dealt out. Its first load drops what is other shards' alone.
LAST_SUBSCRIBED = "last shard on the bus"
_SET_READINGS = f"UPDATE {LastValues._meta.db_table} SET readings = %s WHERE topic = %s AND device = %s"


class Standing:
    """Where the shards stand, as committed."""

    def __init__(self) -> None:
        bus, self.clocks = get_bus(), load_clocks()
        on_bus = dict(Lease.objects.values_list("pk", "positions"))
        handed = on_bus.pop(EVENT_SHARD, {})
        self.cut, self.clock = bus.furthest(list(on_bus.values())), max(self.clocks.values())
        self.are_at_cut = not any(bus.is_behind(positions, self.cut) for positions in on_bus.values())
        self.are_ready = (
            self.are_at_cut
            and min(self.clocks.values()) == self.clock
            and not StateRecord.objects.filter(section="cacher", key__in=["behind", UNLOADED]).exists()
            and len(committed_revisions()) <= 1
            and not Handover.objects.filter(unread(handed)).exists()
        )


def load_plan() -> Plan:
    return Plan(**Lease.objects.values_list("plan", flat=True).get(pk=MAIN_SHARD))


def next_plan(now: RulesNow, device_shards: int, mixed: list[str]) -> Plan:
    stored = StateRecord.objects.filter(section="topic").order_by("shard").values_list("key", "value")
    plan = make_plan(
        now.rules, device_shards, {name: orjson.loads(value)[0] for name, value in stored}, mixed
    )
    return (
        replace(plan, followed=sorted(now.followed), if_used=sorted(now.if_used))
        if plan.device_shards
        else plan
    )


def is_better(new: Plan, old: Plan) -> bool:
    """A topic that has only appeared, and that nobody subscribes to, is not worth a pause."""
    return replace(new, if_used=sorted({*new.if_used} & {*old.if_used})) != old


def ask_to_regroup() -> None:
    Counter.store({ASKED: 1})


def note_mixed(lease: LeaseHolder, topics: set[str]) -> None:
    with transaction.atomic():
        lease.members.name_transaction()
        plan = Lease.objects.select_for_update().get(pk=MAIN_SHARD).plan
        Lease.objects.filter(pk=MAIN_SHARD).update(
            plan=plan | {"mixed": sorted({*plan.get("mixed", ()), *topics})}
        )
        ask_to_regroup()


def regroup_shards(
    lease: LeaseHolder,
    positions: Positions,
    cut: Positions,
    device_shards: int,
    own: RulesNow,
    change_rules: Callable[[Rules, RulesNow], None],
) -> bool:
    """For the main shard, once all are ready. It fences all off, unless one has moved on meanwhile.

    If its `own` rules are not the newest, `change_rules` is called while the main shard has all the state.
    """
    old, now = load_plan(), load_rules_now(lease.members)
    new = next_plan(now, device_shards, old.mixed)
    if added := range(old.shards.stop, new.shards.stop):
        Counter.store({LAST_SUBSCRIBED: max(added[-1], Counter.read(LAST_SUBSCRIBED))})
        get_bus().add_shards(added, cut)
    with transaction.atomic():
        lease.hold(positions)
        holders = dict(Lease.objects.select_for_update().order_by("pk").values_list("pk", "holder"))
        if not (standing := Standing()).are_ready or get_bus().is_behind(cut, standing.cut):
            return False
        if own.revision != now.revision:
            before, whole = with_learned(own.rules, now.rules), Plan()
            _deal_state(old, whole, before, own.revision)
            change_rules(before, now)
            old = whole
        _deal_state(old, new, now.rules, now.revision)
        if new.device_shards:
            keep(now)
        copy_receipts(new.shards)
        keep_read_to(new.shards[-1])
        fence = Lease.objects.aggregate(highest=Max("fence"))["highest"] + 1
        for model in (Lease, Heartbeat, Census):
            model.objects.exclude(pk__in=new.shards).delete()
        for shard in new.shards:
            rest = {
                "positions": {} if shard == EVENT_SHARD else cut,
                "plan": asdict(new) if shard == MAIN_SHARD else {},
            }
            Lease(pk=shard, holder=holders.get(shard, ""), fence=fence, state_format=FORMAT, **rest).save()
            Heartbeat.objects.get_or_create(pk=shard, defaults={"beat": time.time_ns()})
        Handover.objects.all().delete()
        Counter.objects.filter(name__startswith=FIRST_UNCOMMITTED_ID).delete()
        Counter.store({ASKED: 0})
    if new.device_shards:
        withdraw_cache()
    return True


def unsubscribe_removed(plan: Plan, positions: Positions) -> None:
    """Or the broker would keep messages for them for ever."""
    if removed := range(plan.shards.stop, Counter.read(LAST_SUBSCRIBED) + 1):
        with suppress(BusUnavailableError):  # it is tried again
            get_bus().remove_shards(removed, positions)
            Counter.store({LAST_SUBSCRIBED: plan.shards[-1]})


def _deal_state(old: Plan, new: Plan, rules: Rules, revision: int) -> None:
    stored = {shard: load_records(shard) for shard in old.shards}
    copies = stored[MAIN_SHARD].get(COPIES, {})
    readings = [
        (orjson.dumps(with_copy(one.saved, copy[1])).decode(), one.topic, one.device or "")
        for one in load_devices_on(old.copied)
        if (copy := copies.get(copy_key(one.topic, one.device)))
    ]
    with connection.cursor() as cursor:
        cursor.executemany(_SET_READINGS, readings)
    dealt = regroup(stored, old, new, rules)
    for shard, records in copies_for(new, load_devices_on(topics_with_copies(new))).items():
        dealt[shard][COPIES] = records
    StateRecord.objects.all().delete()
    marks = {UNLOADED: True, REVISION: revision if new.device_shards else None}
    for shard, own in dealt.items():
        save_records(shard, own | {"cacher": own.get("cacher", {}) | marks})
