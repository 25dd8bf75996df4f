"""Takes messages and timers to the triggers that they concern."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, partial
from itertools import islice
from typing import Any

from data_collection.firing import fast_path
from data_collection.firing.actions import Cause
from data_collection.firing.conditions import ConditionTrigger
from data_collection.firing.expect import ExpectTrigger
from data_collection.firing.fast_inputs import Mode, row_reader
from data_collection.firing.fast_path import Selector
from data_collection.firing.fleet import AGING, FleetValues, GroupTrigger, drop_if_silent
from data_collection.firing.last_values import DeviceState, LateRun, TopicState, bits
from data_collection.firing.late import LateTrigger
from data_collection.firing.measures import Measure
from data_collection.firing.samples import Samples, Series, WindowTrigger
from data_collection.firing.silence import Silences, SilenceTrigger
from data_collection.firing.states import IDLE, DeviceTriggers
from data_collection.firing.trigger import BoundTrigger, Context
from data_collection.firing.waking import WakingTrigger
from data_collection.trigger_rule import ONCE, TriggerRule
from infrastructure.times import EARLIEST, FAR_AHEAD, HOUR, NEVER, SECOND, to_iso
from telemetry.expressions import Kind
from telemetry.messages import Batch
from telemetry.reading.reader import EVENTS_SETTINGS, SERIES
from telemetry.topic_names import pulsar_name
from telemetry.topics import TopicCounts

MAX_EXAMPLES = 20
MESSAGES_PER_TRIGGER = 200  # after which writing the fast path again is worth its cost
LATE_RUN_ENDS_AFTER = 30 * SECOND  # with no more late messages
_LATE = "~late "  # and a topic's key, as a timer's owner


class TopicTriggers:
    """The triggers that read one topic, with a bit each."""

    def __init__(
        self, topic: TopicState, triggers: list[BoundTrigger], series: list[list[Any]], is_fast: bool
    ) -> None:
        """`series` are what takes samples, in stages: a later one may read an earlier one."""
        self.topic, self.triggers, self.series, self.is_fast = topic, triggers, series, is_fast
        self.unspared = sum(
            one.bit
            for one in triggers
            if one.uses_fleet or (isinstance(one, ExpectTrigger) and one.keeps_answers_on(topic))
        )
        self.all = sum(trigger.bit for trigger in triggers)
        self.silences = sum(trigger.bit for trigger in triggers if trigger.rule.silence)
        plain = (trigger for trigger in triggers if trigger.rule.fire == ONCE and not trigger.computed)
        waking = [
            one for one in triggers if isinstance(one, WakingTrigger) and not isinstance(one, GroupTrigger)
        ]
        self.with_timers = sum(one.bit for one in waking if one.has_timers)
        self.with_borders = sum(one.bit for one in waking if one.has_borders)
        self.once = sum(trigger.bit for trigger in plain) & ~self.silences  # evaluated among late readings
        # With a device field, a message that names none is rejected.
        may_name_none = not topic.has_devices or topic.keyed_by == SERIES or topic.settings is EVENTS_SETTINGS
        self.fans_out = may_name_none and any(trigger.fans_out for trigger in triggers)
        self.usual_loop: fast_path.UsualLoop = lambda start, *rest: (start, None)
        self._seen, self._rewritten_at = 0, 0

    def ready_for(self, count: int) -> Selector:
        """For so many more messages. The fast path is written again, ever more seldom, for what is usual by then."""
        if self._seen >= self._rewritten_at:
            states = self.topic.states.values()
            examples = list(islice(states, 0, None, len(states) // MAX_EXAMPLES + 1))
            spared = [
                one
                for one in self.triggers
                if isinstance(one, ConditionTrigger) and not one.bit & self.unspared
            ]
            self._select = self.selector(spared, Mode.LIVE, examples)
            samplers = [self._sampler(stage, examples) for stage in self.series if stage]
            if samplers or self.unspared:
                self._select = partial(_sample_and_select, samplers, self._select, self.unspared)
            self.topic.read_row = (
                row_reader(self.topic, examples) if self.is_fast else self.topic.read_plainly
            )
            if self.is_fast:
                self.usual_loop = fast_path.usual_loop(self.topic, self._select, self.all, examples)
            self._rewritten_at = max(16 * self._seen, MESSAGES_PER_TRIGGER * max(1, len(self.triggers)))
        self._seen += count
        return self._select

    def _sampler(self, stage: list[Any], examples: Sequence[DeviceState]) -> Selector:
        if self.is_fast and not self.fans_out and isinstance(stage[0], Series):
            return fast_path.sampler(self.topic, stage, examples)
        return fast_path.plain_sampler(self.topic, stage)

    @cached_property
    def late(self) -> dict[int, LateTrigger]:
        """By the place of their bits."""
        once = [(one.bit.bit_length() - 1, one) for one in self.triggers if one.bit & self.once]
        return {order: LateTrigger(one.rule, order, one.context) for order, one in once}

    @cached_property
    def select_late(self) -> Selector:
        return self.selector(list(self.late.values()), Mode.LATE)

    def selector(
        self, triggers: list[ConditionTrigger], mode: Mode, examples: Sequence[DeviceState] = ()
    ) -> Selector:
        everyone = self.all if mode is Mode.LIVE else sum(trigger.bit for trigger in triggers)
        if not self.is_fast:
            return lambda state, active, result: everyone
        select = fast_path.selector(self.topic, triggers, mode, examples)
        if self.fans_out:
            return lambda state, active, result: (
                everyone if state.device is None else select(state, active, result)
            )
        return select


def _sample_and_select(
    samplers: list[Selector],
    select: Selector,
    always: int,
    state: DeviceState,
    active: DeviceTriggers,
    holding: int,
) -> int:
    for sample in samplers:
        always = sample(state, active, always)
    # Those that are evaluated in any case must not also be counted as unknown.
    return select(state, active.with_timed(active.timed | always) if always else active, holding) | always


def _kind_of(rule: TriggerRule) -> type[BoundTrigger]:
    if rule.silence or rule.expect:
        return SilenceTrigger if rule.silence else ExpectTrigger
    if rule.judges_groups:
        return GroupTrigger
    if rule.uses(Kind.WINDOW):
        return WindowTrigger
    return WakingTrigger if rule.schedules else ConditionTrigger


class Triggers:
    def __init__(self, context: Context, is_fast: bool, measures: bool = False) -> None:
        self.samples, self.fleet_values = Samples(), list[FleetValues]()
        self.measures: dict[str, Measure] | None = {} if measures else None
        self.context, self.is_fast = context, is_fast
        self.in_order: list[BoundTrigger] = []
        self.by_key: dict[str, BoundTrigger] = {}
        self.silences: dict[str, Silences] = {}  # by their timer
        self._by_topic: dict[TopicState, list[BoundTrigger]] = {}
        self._ready: dict[TopicState, TopicTriggers] = {}

    def install(self, rules: Sequence[TriggerRule]) -> None:
        self.in_order = [_kind_of(rule)(rule, order, self.context) for order, rule in enumerate(rules)]
        self.samples.install(self.in_order)
        self.fleet_values = []
        for trigger in self.in_order:
            for name in (name for name, one in trigger.inputs.items() if one.kind is Kind.FLEET):
                trigger.computed[name] = FleetValues(trigger, trigger.inputs[name])
                self.fleet_values.append(trigger.computed[name])
        if self.measures is not None:
            self.measures |= {trigger.key: Measure(trigger) for trigger in self.in_order}
        self.by_key = {trigger.key: trigger for trigger in self.in_order}
        self._by_topic, self._ready, by_timer = {}, {}, defaultdict(list)
        for trigger in self.in_order:
            for topic in trigger.fields:
                self._by_topic.setdefault(topic, []).append(trigger)
            if isinstance(trigger, SilenceTrigger):
                by_timer[trigger.timer].append(trigger)
        self.silences = {timer: Silences(triggers) for timer, triggers in by_timer.items()}
        for topic in self.context.topics.values():
            topic.reader.search.is_joined = any(len(trigger.fields) > 1 for trigger in self.reading(topic))

    def reading(self, topic: TopicState) -> list[BoundTrigger]:
        return self._by_topic.get(topic, [])

    def of(self, topic: TopicState) -> TopicTriggers:
        if topic not in self._ready:
            measured = [series for measure in (self.measures or {}).values() for series in measure.series]
            stages: list[Any] = [self.samples.by_key.values(), self.fleet_values, measured]
            series = [[one for one in stage if topic in one.reader.fields] for stage in stages]
            self._ready[topic] = TopicTriggers(topic, self.reading(topic), series, self.is_fast)
        return self._ready[topic]

    def rewrite(self, topic: TopicState) -> None:
        """The topic's devices are told apart in a new way, which concerns the topics that it is joined with."""
        for other in {other for trigger in self.reading(topic) for other in trigger.fields}:
            self._ready.pop(other, None)

    def take(
        self, topic: TopicState, batch: Batch, start: int, stop: int, counts: TopicCounts, depth: int
    ) -> int:
        """Returns where it stopped: before a message at which a timer is due, or after one whose events must go on.

        The batch has been read, and has an arrival for each message.
        """
        context, triggers = self.context, self.of(topic)
        payloads, devices, times, arrivals = batch.payloads, batch.devices, batch.times, batch.received
        assert devices and times and isinstance(arrivals, list)
        states, store, touch, origin = topic.states, topic.store, topic.touched.add, batch.origin
        select = triggers.ready_for(0 if start else len(payloads))
        everyone, by_device = triggers.all, context.states.by_device
        is_point = bool(batch.series and not (batch.derived or batch.series[0].distinct))
        of_batch = origin, depth, is_point, batch.retained
        due = NEVER if depth else context.timers.next_due  # an event is part of what caused it
        columns = payloads, devices, times, arrivals, origin, states.get, by_device.get, touch
        place = start - 1
        while (place := place + 1) < stop:
            place, concerned = triggers.usual_loop(place, stop, due, *columns)
            if place == stop:
                break
            device, time, now = devices[place], times[place], arrivals[place]
            state = states.get(device)
            if concerned is None:
                if now >= due and place > start:
                    return place
                is_next = state and state.time <= time <= now and not (is_point and time == state.time)
                if state is None or not is_next or state.trusts_next or state.is_set_right(time, now):
                    cause = Cause(topic, payloads[place], 0, min(time, now), *of_batch, None, now)
                    state = self._take_unusual(triggers, device, time, now, cause, counts)
                    time, due = cause.time, min(due, NEVER if depth else context.timers.next_due)
                    if state is None:
                        return place + 1
                active, concerned = by_device.get(device, IDLE), 0
                if time >= state.due or active.timed & everyone:
                    active = self._run_due(triggers, state, payloads[place], time, now)
                    concerned = active.timed
                if store(state, payloads[place], time, now, origin):  # these need their first timer
                    concerned |= triggers.silences | triggers.with_borders
                    active = active.with_timed(active.timed | triggers.with_borders)
                touch(state)
                concerned |= select(state, active, active.holding & everyone)
            if concerned and state:
                cause = Cause(topic, payloads[place], state.absent, time, *of_batch, None, now)
                for trigger in self._carried(concerned, cause):
                    trigger.on_message(device, time, now, cause)
                if context.actions.unpublished or context.actions.is_full:
                    return place + 1
                due = NEVER if depth else context.timers.next_due
        return stop

    def run_next_timer(self, now: int) -> None:
        name, device = self.context.timers.pop()
        if owner := self.by_key.get(name) or self.silences.get(name):
            owner.on_timer(device, now)
        elif name.startswith(AGING) and (trigger := self.by_key.get(name.removeprefix(AGING))):
            drop_if_silent(trigger, device, now)
        elif name.startswith(_LATE) and (topic := self.context.topics.get(name.removeprefix(_LATE))):
            state = topic.states.get(device)
            if state and state.late and _is_complete(topic, state, now):
                self.end_late_run(topic, state, now)
            elif state and state.late:
                self.set_late_timer(topic, state, now)

    def set_late_timer(self, topic: TopicState, state: DeviceState, now: int) -> None:
        assert state.late
        quiet_since = state.late.state.received + topic.settings.max_delay
        due = quiet_since + (max(0, now - quiet_since) // LATE_RUN_ENDS_AFTER + 1) * LATE_RUN_ENDS_AFTER
        self.context.timers.set(_LATE + pulsar_name(topic.settings.name), state.device, due)

    def end_late_run(self, topic: TopicState, state: DeviceState, now: int, keep: bool = True) -> None:
        assert state.late
        keys = self.context.late_states.by_device.get(state.device, IDLE).states
        under_way = [one for one in self.of(topic).late.values() if one.key in keys] if keys else []
        for trigger in under_way:
            if keep:
                trigger.finish(state.device, state.late.until, now)
            else:
                trigger.on_end(state.device, now)
        state.late = None
        topic.must_save(state)

    def _carried(self, mask: int, cause: Cause, among: Any = None) -> list[Any]:
        """Those of the triggers of whose fields the message carries one."""
        triggers: Any = among or self.in_order
        return [triggers[bit] for bit in bits(mask) if triggers[bit].fields[cause.topic] & ~cause.absent]

    def _run_due(
        self, triggers: TopicTriggers, state: DeviceState, payload: Any, time: int, now: int
    ) -> DeviceTriggers:
        """A timer that is due at a message's time runs before it. The `timed` that this gives must see the message."""
        topic, by_device = triggers.topic, self.context.states.by_device
        timed = by_device.get(state.device, IDLE).timed & triggers.all
        _, absent = topic.read_row(payload, state.row)
        if time >= state.due:
            timed, state.due = timed | triggers.with_timers, NEVER
        for trigger in map(self.in_order.__getitem__, bits(timed & ~triggers.silences)):
            assert isinstance(trigger, ConditionTrigger)
            if trigger.fields[topic] & ~absent:
                trigger.run_due(state.device, time, now)
            else:
                trigger.settle(state.device)
        return by_device.get(state.device, IDLE).with_timed(timed)

    def _take_unusual(
        self,
        triggers: TopicTriggers,
        device: str | None,
        sent: int,
        now: int,
        cause: Cause,
        counts: TopicCounts,
    ) -> DeviceState | None:
        """A new device, or a time that is not the next. Gives the device's state if the message goes on as usual."""
        topic, time = triggers.topic, cause.time
        if (listed := self.context.devices.get(device or "")) and listed.retired:
            return None
        if sent - now > FAR_AHEAD:
            why = f"Its time is {to_iso(sent)}. Check the devices' clocks."
            counts.note("ahead", device, now, why, cause.payload)
        if (state := topic.states.get(device)) is None:
            return topic.add_state(device, time, now)
        row, cause.absent = topic.read_row(cause.payload, state.row)
        # Events come in the order in which they fired, whichever clock each ran on.
        is_older = time < state.time
        if state.is_set_right(time, now):
            state.behind = None  # any that came between were only late
            self._follow_clock(topic, state, time, now)
        elif state.trusts_next or (
            is_older and (topic.settings is EVENTS_SETTINGS or state.is_set_back(time, now))
        ):
            self._follow_clock(topic, state, time, now)
        elif is_older:
            why = f"It is older than the device's message of {to_iso(state.time)}."
            counts.note("late", device, now, why, cause.payload)
            cause.late_row = row
            self._take_late(triggers, state, now, cause)
            return None
        elif cause.is_point and time == sent and _is_held(state, row, cause):
            if topic.keeps_values:
                topic.merge(state, cause.payload)
            self._hear(triggers.silences, state, now, cause)
            return None
        return state

    def _hear(self, mask: int, state: DeviceState, now: int, cause: Cause) -> None:
        """A message that replaces no value."""
        assert cause.topic
        cause.topic.must_save(state)
        heard = [place for place in cause.topic.places.values() if cause.carries(cause.topic, place)]
        state.heard_late = (state.heard_late or {}) | dict.fromkeys(heard, now)
        for trigger in self._carried(mask, cause):
            trigger.on_message(state.device, cause.time, now, cause)

    def _take_late(self, triggers: TopicTriggers, state: DeviceState, now: int, cause: Cause) -> None:
        topic, device, time = triggers.topic, state.device, cause.time
        self._hear(triggers.all & ~triggers.once, state, now, cause)
        if not cause.retained:
            self._hold_samples(triggers, state, cause)
        if not triggers.once or cause.retained:
            return
        run, until = state.late, state.next_time_after(time)
        if run and time < run.state.time:
            until = min(until, run.began) if time < run.began else until
            self.end_late_run(topic, state, now)
        run = state.late = state.late or LateRun(topic.new_state(device, time, now), time, until)
        run.until, cause.late_row = until, None
        by_device = self.context.late_states.by_device
        for trigger in self._carried(by_device.get(device, IDLE).timed & triggers.once, cause, triggers.late):
            trigger.run_due(device, time, now)
        topic.store(run.state, cause.payload, time, now, cause.origin)
        active = by_device.get(device, IDLE)
        concerned = triggers.select_late(run.state, active, active.holding & triggers.once)
        for trigger in self._carried(concerned | active.timed & triggers.once, cause, triggers.late):
            trigger.on_message(device, time, now, cause)
        self.set_late_timer(topic, state, now)

    def _hold_samples(self, triggers: TopicTriggers, state: DeviceState, cause: Cause) -> None:
        moved = 0
        for series in triggers.series[0]:
            if series.reader.fields[triggers.topic] & ~cause.absent:
                moved |= series.hold(state, cause)
        for trigger in map(self.in_order.__getitem__, bits(moved)):
            assert isinstance(trigger, WindowTrigger)
            for device, _ in trigger.concerned(state.device, cause.time, cause):
                trigger.settle(device)

    def _follow_clock(self, topic: TopicState, state: DeviceState, time: int, now: int) -> None:
        """A device's new clock, also on its other topics that have had no newer time since."""
        device, states = state.device, self.context.states
        jump = time - (state.time + now - state.anchor)
        since = state.behind[0] if state.behind and not state.trusts_next else EARLIEST
        found = (self.by_key[key] for key in states.by_device.get(device, IDLE).states)
        clocks = [(one, one.clock(device, now)) for one in found if isinstance(one, ConditionTrigger)]
        for other in self.context.topics.values() if device and since > EARLIEST else [topic]:
            moved = other.states.get(device)
            if moved and (moved is state or (other.timed_by and moved.anchor < since)):
                if moved.late:  # those were not late, then
                    self.end_late_run(other, moved, now, keep=False)
                moved.shift(jump)
                self.samples.shift(other, device, jump, was_set_back=since > EARLIEST)
                other.must_save(moved)
        state.trusts_next = False
        for trigger, clock in clocks:
            states.edit(trigger.key, device).shift(trigger.clock(device, now) - clock)
        waking = {one for one in self.reading(topic) if isinstance(one, WakingTrigger)}
        for trigger in waking.union(one for one, _ in clocks):
            trigger.settle(device)


def _is_complete(topic: TopicState, state: DeviceState, now: int) -> bool:
    """Whether no more late messages are expected. While they may be from a clock that was set back, it takes longer."""
    assert state.late
    last, quiet = state.late.state, now - state.late.state.received - topic.settings.max_delay
    may_be_set_back = state.behind and (state.behind[0] < last.received or last.time == state.late.began)
    return quiet >= (HOUR if may_be_set_back else LATE_RUN_ENDS_AFTER) and quiet % LATE_RUN_ENDS_AFTER == 0


def _is_held(state: DeviceState, row: tuple, cause: Cause) -> bool:
    """Whether the device has said all this before, for the same time."""
    stamps = (state.stamp(place) for place in range(len(row)) if not cause.absent >> place & 1)
    return row == state.row and all(s and s.time == cause.time for s in stamps)
