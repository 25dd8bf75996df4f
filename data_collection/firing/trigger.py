"""A trigger, bound to the values that it reads. Each kind of trigger fills in its four `on_` methods."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from data_collection.effects import EndReason, EventEnded, EventOpened
from data_collection.firing.actions import Actions, Cause, kept_of, values_of
from data_collection.firing.last_values import DeviceState, Stamp, TopicState
from data_collection.firing.states import Spans, Timers, TriggerState, TriggerStates
from data_collection.trigger_rule import TriggerRule
from infrastructure.times import EARLIEST, NEVER, SECOND
from telemetry.devices import DeviceSettings
from telemetry.expressions import Kind, Unknown
from telemetry.expressions.inputs import ZONES
from telemetry.fields import ABSENT, FieldRef, read_field
from telemetry.messages import Origin
from telemetry.outages import Outages
from telemetry.schedules import ScheduleTimes
from telemetry.values import as_number, differs, is_null, is_null_beside
from telemetry.zones import ZoneShape

STALE = Unknown("is older than max_age")
NO_PREVIOUS = (None, 0)


@dataclass(slots=True)
class Context:
    """What all triggers share."""

    topics: dict[str, TopicState]  # by key
    actions: Actions
    outages: Outages
    devices: Mapping[str, DeviceSettings] = field(default_factory=dict)
    zones: Mapping[str, ZoneShape] = field(default_factory=dict)
    schedules: Mapping[str, ScheduleTimes] = field(default_factory=dict)
    changing: EndReason | None = None  # while a change is put to work: why any event ends
    expected: dict[str, dict[str, int]] = field(default_factory=dict)  # by device and topic key: since when
    states: TriggerStates = field(default_factory=TriggerStates)
    late_states: TriggerStates = field(default_factory=TriggerStates)
    spans: Spans = field(default_factory=Spans)
    timers: Timers = field(default_factory=Timers)
    trace: list["TraceStep"] | None = None  # if a list, each evaluation and timer is added to it

    def attribute(self, device: str | None, path: str) -> Any:
        settings = self.devices.get(device or "")
        return read_field(settings.attributes, path) if settings else ABSENT


class TraceStep(NamedTuple):
    """An evaluation or a timer, and how the trigger stood after it."""

    time: int
    device: str | None
    rule: TriggerRule
    values: dict[str, Any]
    fired: bool
    was_open: bool
    is_open: bool
    since: int | None  # when the condition turned true, if it is open or waiting to fire
    counted: int  # towards `count`
    cooled_at: int | None  # when the cooldown ends, if it had fired before
    # Of `expect`, with the name of each wait: "began", "running" already, "answered", "expired", an answer that is
    # "unmatched", or a "refusal", which is a message that does not make `expect` true.
    waits: tuple[tuple[str, str | None], ...] = ()

    @property
    def result(self) -> bool | Unknown:
        return self.rule.condition.truth(self.values) if self.rule.condition else True

    @property
    def is_true(self) -> bool:
        return self.result is True

    @property
    def is_waiting(self) -> bool:
        return self.since is not None and not self.is_open


class Source(NamedTuple):
    topic: TopicState
    place: int  # of its field


class BoundTrigger:
    def __init__(self, rule: TriggerRule, order: int, context: Context) -> None:
        self.rule, self.key, self.bit, self.context = rule, rule.key, 1 << order, context
        self.states = context.states
        self.inputs = {
            name: one for expression in rule.expressions for name, one in expression.all_inputs.items()
        }
        self.history = [(name, one) for name, one in self.inputs.items() if one.function and one.variable]
        self.computed: dict[str, Any] = {}  # by input: what gives a window's or a fleet function's `value`
        known = context.schedules
        self.schedules = {
            name: known[one.schedule] for name, one in self.inputs.items() if one.schedule in known
        }
        self.uses_fleet = rule.uses(Kind.FLEET)
        self.attributes = {name: ref.field for name, ref in rule.variables.items() if ref.is_attribute}
        self.sources = {
            name: self._source(ref) for name, ref in rule.variables.items() if not ref.is_attribute
        }
        self.fields: dict[TopicState, int] = {}  # a bit for each that it reads
        for topic, place in self.sources.values():
            self.fields[topic] = self.fields.get(topic, 0) | 1 << place
        self.max_delay = max(topic.settings.max_delay for topic in self.fields)

    def on_message(self, device: str | None, time: int, now: int, cause: Cause) -> None:
        """A message has carried one of its fields, and is stored. It may be late."""
        raise NotImplementedError

    def on_timer(self, device: str | None, now: int) -> None:
        """A timer that it set is due. It may have been overtaken."""
        raise NotImplementedError

    def on_change(self, device: str | None, now: int, is_edited: bool) -> None:
        """The rules were loaded, and it has a state for the device. `is_edited` if that may no longer hold."""
        raise NotImplementedError

    def on_end(self, device: str | None, now: int) -> None:
        """Its state for the device is over, because the trigger, the topic or the device has changed."""
        raise NotImplementedError

    def subject(self, device: str | None) -> str | None:
        """What it is evaluated for, at a message of this device."""
        return device

    def concerned(self, device: str | None, time: int, cause: Cause) -> list[tuple[str | None, int]]:
        """The devices for which a message counts, each with the time on its clock. One on a shared topic is for all."""
        if device is not None or not self.fans_out:
            return [(device, self.moment(device, time, cause))]
        everyone = self.devices(apart_from=cause.topic)
        times = (time if each is None or cause.late_row else self.clock(each, cause.now) for each in everyone)
        return [(each, self.moment(each, at, cause)) for each, at in zip(everyone, times, strict=True)]

    def moment(self, device: str | None, time: int, cause: Cause) -> int:
        """At which a message is evaluated: not before what the device has said on the trigger's other topics."""
        newest = self.newest(device) if len(self.fields) > 1 and cause.topic and not cause.late_row else None
        return max(time, newest.time) if newest else time

    def state_of(self, topic: TopicState, device: str | None, at: int) -> DeviceState:
        return topic.state_for(device)

    def values(self, device: str | None, at: int, cause: Cause) -> dict[str, Any]:
        """The inputs of its expressions, at the time `at` on the device's clock."""
        values: dict[str, Any] = {}
        readings: dict[str, tuple | None] = {}
        for name, (topic, place) in self.sources.items():
            carried, state = cause.carries(topic, place), self.state_of(topic, device, at)
            if carried and cause.late_row:
                values[name], readings[name] = cause.late_row[place], None
            elif stamp := state.stamp(place):
                value, age = state.row[place], 0 if carried else max(0, at - stamp.time)
                is_stale = 0 < self.rule.max_age < age
                values[name] = Unknown(f"{name} {STALE.reason}") if is_stale else value
                if self.history:
                    previous, before = (state.previous or {}).get(place, NO_PREVIOUS)
                    fresh = STALE if is_stale else value
                    readings[name] = fresh, value, previous, stamp.time - before, age, carried
        for name, one in self.history:
            function, variable = one.function, one.variable
            if (reading := readings.get(variable, _NEVER_SENT)) is None:  # what came before it is not kept
                known = {"age": 0.0, "last": values[variable]}
                values[name] = known.get(function, Unknown("the message is late"))
            elif (value := HISTORY[function](*reading)) is not ABSENT:
                values[name] = _named(value, function, variable)
        for name, series in self.computed.items():
            # A timer at a crossing looks just past it. So must a message at that same moment, or it would undo that.
            has_woken = self.states.get(self.key, device).woke == at
            value = _NOT_FOR_LATE if cause.late_row else series.value(device, at + has_woken)
            if type(value) is Unknown:
                value = Unknown(f"{name} {value.reason}", value.is_error)
            values[name] = value
        for name, path in self.attributes.items():
            if (value := self.context.attribute(device, path)) is not ABSENT:
                values[name] = value
        for name in self.schedules:
            values[name] = self.is_during(name, device, at)
        if ZONES in self.inputs:
            values[ZONES] = self.context.zones
        return values

    def is_during(self, name: str, device: str | None, at: int) -> bool:
        return self.schedules[name].contains(at)

    def next_border(self, after: int) -> int:
        return min((schedule.next_border(after) for schedule in self.schedules.values()), default=NEVER)

    def value_of(self, ref: FieldRef, device: str | None, cause: Cause) -> Any:
        """For an event and its requested data."""
        if ref.is_attribute:
            return self.context.attribute(device, ref.field)
        topic = self.context.topics[ref.topic_key]
        place = topic.places[ref.field]
        is_late = cause.late_row and cause.carries(topic, place)
        value = (cause.late_row if is_late and cause.late_row else topic.state_for(device).row)[place]
        return None if is_null(value) else value

    def fire(
        self, device: str | None, start: int, fired: int, now: int, cause: Cause, level: str = ""
    ) -> EventOpened | None:
        def value_of(ref: FieldRef) -> Any:
            return self.value_of(ref, device, cause)

        zone = (cause.topic or next(iter(self.fields))).reader.settings.zone
        named: dict[str, Any] = {}
        for series in self.computed.values():
            named |= series.named(device)
        origin, actions = self._origin(device, cause), self.context.actions
        return actions.fire(self.rule, device, start, fired, now, cause, value_of, origin, zone, named, level)

    def open_event(self, device: str | None, state: TriggerState, fired: int, now: int, cause: Cause) -> None:
        assert state.since is not None
        state.is_open, state.event_fired = True, fired
        if event := self.fire(device, state.since, fired, now, cause, state.level):
            state.event_id = event.id or None
            if self.rule.levels:
                state.level = self.context.actions.level_of(self.rule, event.event_type, state.level)
            if self.rule.acts_on_end:
                state.event = kept_of(event)

    def end_event(
        self,
        device: str | None,
        state: TriggerState,
        end: int,
        now: int,
        reason: EndReason,
        cause: Cause | None,
    ) -> None:
        """With no cause the trouble is not known to be over, so nothing is sent as if it were."""
        rule, actions, end = self.rule, self.context.actions, max(end, state.event_fired)
        actions.end(state.event_id, end, reason := self.context.changing or reason, now)
        if not (cause and rule.acts_on_end and (state.event or state.event_id)):
            return
        value_of = partial(self.value_of, device=device, cause=cause)
        what = state.event_id or 0, rule.key, rule.version, rule.event_type, device, state.since or 0
        values, origin = values_of(rule, value_of), self._origin(device, cause)
        event = EventOpened(*what, state.event_fired, now, True, {}, values, origin, level=state.level)
        if kept := state.event:  # or else it fired before the trigger acted on ends
            event = replace(event, **kept)
            event.origin = Origin(**kept["origin"]) if kept["origin"] else None
        actions.request_data(rule, event, EventEnded(event.id, end, reason), now, cause, value_of)

    def own_stamps(self, device: str | None) -> Iterator[Stamp]:
        for topic, place in self.sources.values():
            if (state := topic.states.get(device)) and (stamp := state.stamp(place)):
                yield stamp

    def newest(self, device: str | None) -> Stamp | None:
        newest = None
        for stamp in self.own_stamps(device):
            if newest is None or (stamp.time, -stamp.anchor) > (newest.time, -newest.anchor):
                newest = stamp
        return newest

    def clock(self, device: str | None, now: int) -> int:
        """The device's clock: the newest time seen from it, plus the arrival time since."""
        newest = self.newest(device)
        return newest.time + max(0, now - newest.anchor - self.max_delay) if newest else now

    def heard(self, device: str | None) -> int | None:
        """When a message of the device's own last carried one of the variables."""
        heard = EARLIEST
        if device is not None or self.serves_no_device:
            for topic, place in self.sources.values():
                if state := topic.states.get(device):
                    heard = max(heard, state.heard(place))
        return None if heard == EARLIEST else heard

    def devices(self, apart_from: TopicState | None = None) -> list[str | None]:
        """Those that it has heard from, in a fixed order. None stands for a trigger with only shared topics."""
        named = {
            device
            for topic, place in set(self.sources.values())
            if topic is not apart_from
            for device, state in topic.states.items()
            if device is not None and state.heard(place) > EARLIEST
        }
        return [*([None] if self.serves_no_device else []), *sorted(named)]

    @property
    def serves_no_device(self) -> bool:
        return all(None in topic.states for topic in self.fields if topic.has_devices)

    @property
    def fans_out(self) -> bool:
        """Whether a message with no device may concern many."""
        return len(self.fields) > 1 and any(topic.has_devices for topic in self.fields)

    def before_step(self, device: str | None) -> tuple[int, bool] | None:
        if self.context.trace is None:
            return None
        return self.context.actions.health(self.key).fired, self.states.get(self.key, device).is_open

    def after_step(
        self, before: tuple[int, bool], device: str | None, time: int, at: int, cause: Cause, *waits: Any
    ) -> None:
        state, rule, trace = self.states.get(self.key, device), self.rule, self.context.trace
        last = [fired for fired in (state.fired, state.fired_late) if fired is not None and fired <= time]
        cooled_at = max(last) + rule.cooldown if last and rule.cooldown else None
        fired = self.context.actions.health(self.key).fired > before[0]
        stood = state.is_open, state.since, len(state.counted), cooled_at
        assert trace is not None
        values = self.values(device, at, cause)
        for name, series in self.computed.items():  # how much of its length a window has had
            if self.inputs[name].window and (window := series.window(device)).times:
                values[f"filled:{name}"] = min(at - window.first, window.length)
            values |= {f"{what}:{name}": value for what, value in series.named(device).items()}
        trace.append(TraceStep(time, device, rule, values, fired, before[1], *stood, waits))

    def _source(self, ref: FieldRef) -> Source:
        topic = self.context.topics[ref.topic_key]
        return Source(topic, topic.places[ref.field])

    def _origin(self, device: str | None, cause: Cause) -> Origin | None:
        """Of an event. One made-up value makes it made-up."""
        found = cause.origin
        for topic, place in self.sources.values():
            origin = (stamp := topic.state_for(device).stamp(place)) and stamp.origin
            if origin and (found is None or (origin.simulated and not found.simulated)):
                found = origin
        return found


# The functions of earlier values. Each takes the value (or STALE), the same however old, the value before it, the
# time between those two, the value's age, and whether the message carries it. ABSENT is "no value yet".


def _prev(value: Any, last: Any, previous: Any, between: int, age: int, carried: bool) -> Any:
    if previous is None or (type(previous) is str and is_null_beside(previous, last)):
        return ABSENT
    return STALE if value is STALE else previous


def _changed(value: Any, last: Any, previous: Any, between: int, age: int, carried: bool) -> Any:
    if not carried or (value == previous is not None):
        return False
    if previous is None:
        return None if is_null(value) else False
    return False if is_null_beside(previous, value) else differs(value, previous)


def _rate(value: Any, last: Any, previous: Any, between: int, age: int, carried: bool) -> Any:
    if value is STALE or (value := as_number(value)) is ABSENT:
        return value
    if is_null(value) or (previous := as_number(previous)) is None:
        return None if is_null(value) else ABSENT
    try:
        return (value - previous) / (between / SECOND)
    except ZeroDivisionError:
        return Unknown("the last two values of {} have the same time")
    except (TypeError, OverflowError):
        return Unknown("rate({}): it needs numbers", is_error=True)


HISTORY: dict[str, Callable[..., Any]] = {
    "prev": _prev,
    "changed": _changed,
    "rate": _rate,
    "age": lambda value, last, previous, between, age, carried: ABSENT if last is ABSENT else age / SECOND,
    "last": lambda value, last, previous, between, age, carried: last,
}
_NOT_FOR_LATE = Unknown("is not worked out for a late message")
_NEVER_SENT = ABSENT, ABSENT, None, 0, 0, False


def _named(value: Any, function: str, variable: str) -> Any:
    if value is STALE:
        return Unknown(f"{variable} {STALE.reason}")
    if value is None and function != "last":
        return Unknown(f"{variable} is null")
    return Unknown(value.reason.format(variable), value.is_error) if type(value) is Unknown else value
