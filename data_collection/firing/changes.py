"""Putting changed rules to work, while what they do not touch goes on as it was."""

import ast
import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import orjson

from data_collection.effects import EndReason
from data_collection.firing.actions import Cause
from data_collection.firing.conditions import ConditionTrigger
from data_collection.firing.fast_inputs import Mode
from data_collection.firing.fleet import GroupTrigger
from data_collection.firing.last_values import TopicState, bits
from data_collection.firing.states import IDLE
from data_collection.firing.triggers import Triggers
from data_collection.firing.waking import WakingTrigger
from data_collection.trigger_rule import ONCE, TriggerRule
from infrastructure.times import EARLIEST
from telemetry.devices import DeviceSettings
from telemetry.expressions.inputs import ZONES
from telemetry.schedules import ScheduleTimes
from telemetry.topic_names import pulsar_name
from telemetry.zones import ZoneShape


class RuleChanges:
    """Remembers what the state was built with, so that a change made while the cacher is down is seen too."""

    def __init__(self, triggers: Triggers, saved: dict[str, Any] | None = None) -> None:
        self.triggers, self.context = triggers, triggers.context
        self._logic: dict[str, list[str]] = saved["logic"] if saved else {}  # by trigger: kind and digest
        self._attributes: dict[str, str] = saved["attributes"] if saved else {}  # by device: a digest
        self.context.expected = saved["listed"] if saved else {}
        self._changed: set[str] = set()
        self._edited: set[str] = set()

    def saved(self) -> dict[str, Any]:
        return {"logic": self._logic, "attributes": self._attributes, "listed": self.context.expected}

    def begin(
        self,
        rules: Sequence[TriggerRule],
        devices: Iterable[DeviceSettings],
        zones: Iterable[ZoneShape],
        schedules: Iterable[ScheduleTimes],
        now: int,
    ) -> None:
        """Ends what is gone, while the old triggers can still read their last values."""
        context = self.context
        context.devices, context.zones = {one.name: one for one in devices}, {one.name: one for one in zones}
        context.schedules = {one.name: one for one in schedules}
        times = {name: _digest([one.timezone, one.times]) for name, one in context.schedules.items()}
        shapes = {name: _digest(zone.polygons) for name, zone in context.zones.items()}
        logic = {
            rule.key: [
                "silence" if rule.silence else "expect" if rule.expect else rule.fire,
                _logic(rule, shapes) + "".join(times.get(name, "") for name in sorted(rule.schedules)),
            ]
            for rule in rules
        }
        attributes = {
            name: _digest(device.attributes) + "retired" * device.retired
            for name, device in context.devices.items()
        }
        self._changed = {key for key in logic if logic[key] != self._logic.get(key)}
        self._edited = {name for name, _ in attributes.items() ^ self._attributes.items()}
        gone = {key for key, (kind, _) in self._logic.items() if key not in logic or logic[key][0] != kind}
        retired = {name for name, device in context.devices.items() if device.retired}
        for key, device in context.states.unmark_all():
            if key in gone:
                self._end(
                    key, device, now, EndReason.TRIGGER_CHANGED if key in logic else EndReason.TRIGGER_DELETED
                )
            elif device in retired:
                self._end(key, device, now, EndReason.DEVICE_RETIRED)
        context.actions.effects.retired += sorted(
            name for name in retired if not self._attributes.get(name, "").endswith("retired")
        )
        for key, device in context.late_states.unmark_all():
            if key in gone or key in self._changed or device in retired:
                context.late_states.drop(key, device)
        context.spans.forget(gone)
        context.actions.quotas.keep_only(logic)
        self._logic, self._attributes = logic, attributes

    def finish(self, now: int) -> None:
        """Once the new triggers are installed. Those that are new or edited are checked against the last values."""
        context, triggers = self.context, self.triggers
        self._list_expected(context.devices, now)
        triggers.samples.forget(None, {name for name, device in context.devices.items() if device.retired})
        for values in triggers.fleet_values:
            values.build(now)
        reasons = {
            one.key: EndReason.TRIGGER_CHANGED if one.key in self._changed else EndReason.DEVICE_CHANGED
            for one in triggers.in_order
        }
        self._changed |= {
            one.key for one in triggers.in_order if self._edited and isinstance(one, GroupTrigger)
        }
        for timed in triggers.in_order:
            if isinstance(timed, WakingTrigger) and timed.has_timers:
                for device in timed.devices():
                    timed.settle(device)
        for key, device in context.states.unmark_all():
            trigger = triggers.by_key[key]
            is_edited = key in self._changed or bool(trigger.attributes and device in self._edited)
            with self._ending_for(reasons[key]):
                trigger.on_change(device, now, is_edited)
        for key, device in context.late_states.unmark_all():
            trigger = triggers.by_key[key]
            triggers.of(next(iter(trigger.fields))).late[trigger.bit.bit_length() - 1].settle(device)
        for topic in context.topics.values():
            for state in [state for state in topic.states.values() if state.late]:
                triggers.set_late_timer(topic, state, now)
        for silences in triggers.silences.values():
            silences.set_timers(now)
        once = [
            one for one in triggers.in_order if isinstance(one, ConditionTrigger) and one.rule.fire == ONCE
        ]
        for reason in (EndReason.TRIGGER_CHANGED, EndReason.DEVICE_CHANGED):
            changed = [one for one in once if one.key in self._changed and reasons[one.key] is reason]
            self._check(changed, None, now, reason)
        others = [one for one in once if one.attributes and one.key not in self._changed]
        self._check(others, self._edited, now, EndReason.DEVICE_CHANGED)

    def end_devices(self, topic: TopicState, now: int) -> None:
        """The topic's devices are told apart in a new way, so the old ones' states are over."""
        keys = {trigger.key for trigger in self.triggers.reading(topic)}
        self.triggers.samples.forget(topic, None if topic.keyed_by else [None])
        for values in (one for one in self.triggers.fleet_values if topic in one.reader.fields):
            values.groups = {}
        states, late = self.context.states, self.context.late_states
        for device in sorted({*states.by_device, *late.by_device}, key=str) if topic.keyed_by else [None]:
            for key in keys & late.by_device.get(device, IDLE).states.keys():
                late.drop(key, device)
            for key in sorted(keys & states.by_device.get(device, IDLE).states.keys()):
                old = states.get(key, device)
                self._end(key, device, now, EndReason.TOPIC_CHANGED)
                if old.woke > EARLIEST or old.border[1:]:  # its other topics have had their moments
                    kept = states.edit(key, device)
                    kept.woke, kept.border = old.woke, old.border

    def begin_devices(self, topic: TopicState, now: int) -> None:
        """The rules go on from the last values of the devices that were just told apart."""
        reading = self.triggers.reading(topic)
        for values in self.triggers.fleet_values:
            values.build(now)
        for silences in self.triggers.silences.values():
            if topic in silences.topics:
                silences.set_timers(now)
        once = [one for one in reading if isinstance(one, ConditionTrigger) and one.rule.fire == ONCE]
        self._check(once, topic.states.keys(), now, EndReason.TOPIC_CHANGED)

    @contextmanager
    def _ending_for(self, reason: EndReason) -> Iterator[None]:
        self.context.changing = reason
        yield
        self.context.changing = None

    def _end(self, key: str, device: str | None, now: int, reason: EndReason) -> None:
        if trigger := self.triggers.by_key.get(key):
            with self._ending_for(reason):
                trigger.on_end(device, now)
        else:  # it went while the cacher was down
            state = self.context.states.get(key, device)
            self.context.actions.end(state.event_id, max(now, state.event_fired), reason, now)
            self.context.states.drop(key, device)

    def _check(
        self, triggers: list[ConditionTrigger], only: Collection[Any] | None, now: int, reason: EndReason
    ) -> None:
        concerned: dict[str | None, int] = defaultdict(int)
        unspared = {one: None for one in triggers if one.computed or one.schedules or one.rule.levels}
        for trigger in unspared if only is None or only else ():
            for device in (name for name in trigger.devices() if only is None or name in only):
                concerned[device] |= trigger.bit
        triggers = [one for one in triggers if one not in unspared]
        for topic in {topic for trigger in triggers for topic in trigger.fields}:
            states = [state for device, state in topic.states.items() if only is None or device in only]
            if not states:
                continue
            reading = [trigger for trigger in triggers if topic in trigger.fields]
            aging = sum(trigger.bit for trigger in reading if _depends_on_age(trigger))
            everyone, select = (
                sum(one.bit for one in reading),
                self.triggers.of(topic).selector(reading, Mode.CHECK),
            )
            for state in states:
                active = self.context.states.by_device.get(state.device, IDLE)
                if found := select(state, active, active.holding & everyone) | aging:
                    concerned[state.device] |= found
        with self._ending_for(reason):
            for device in sorted(concerned, key=lambda name: name or ""):
                for one in map(self.triggers.in_order.__getitem__, bits(concerned[device])):
                    assert isinstance(one, ConditionTrigger)
                    if one.newest(device) and (device is not None or one.serves_no_device):
                        if isinstance(one, WakingTrigger):
                            one.pass_borders(device, one.clock(device, now))
                        one.evaluate(device, one.clock(device, now), now, Cause())

    def _list_expected(self, devices: Mapping[str, DeviceSettings], now: int) -> None:
        before = self.context.expected
        self.context.expected = {
            name: {key: before.get(name, {}).get(key, now) for key in map(pulsar_name, device.expected_on)}
            for name, device in devices.items()
            if device.expected_on and not device.retired and now > EARLIEST
        }


def _depends_on_age(trigger: ConditionTrigger) -> bool:
    """Otherwise, an old value can only make its result unknown."""
    has_age = any(one.function == "age" for _, one in trigger.history)
    return has_age or bool(trigger.rule.max_age and trigger.rule.has_fallback)


def _logic(rule: TriggerRule, shapes: dict[str, str]) -> str:
    """With the zones that it names, or with all if it takes a zone's name from a value."""
    names: set[str] = set()
    for expression in (one for one in rule.expressions if ZONES in one.all_inputs):
        calls = [node for node in ast.walk(expression.tree) if isinstance(node, ast.Call)]
        given = [call.args[2] for call in calls if getattr(call.func, "id", "") == "inside"]
        names.update(
            expression.zones if given and all(isinstance(one, ast.Constant) for one in given) else shapes
        )
    return rule.logic + "".join(shapes.get(name, "") for name in sorted(names))


def _digest(value: Any) -> str:
    return hashlib.sha256(orjson.dumps(value, default=str, option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]
