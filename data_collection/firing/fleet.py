"""Functions over the last values of a trigger's devices. A new one is one class here, and one line in FLEET.

Each device's value is replaced as its messages come, so a message's cost does not grow with the fleet. All of it
follows from the last values, and so is built again and never stored.
"""

import math
from collections.abc import Iterator
from typing import Any

from sortedcontainers import SortedList

from data_collection.firing.actions import Cause
from data_collection.firing.last_values import SET_BACK_AFTER, Stamp, TopicState
from data_collection.firing.nearest import PointIndex
from data_collection.firing.samples import reader_of
from data_collection.firing.trigger import NO_PREVIOUS, BoundTrigger
from data_collection.firing.waking import WakingTrigger
from data_collection.trigger_rule import ONCE
from infrastructure.times import DAY, EARLIEST
from telemetry.devices import device_name
from telemetry.expressions import Input, Unknown
from telemetry.fields import FieldRef
from telemetry.values import as_number, is_null, number_in
from telemetry.zones import EARTH_RADIUS

NO_DEVICE = Unknown("has no device with a value")
NO_GROUP = Unknown("is for a device that lacks the attribute in `per`")
AGING = "~aging "  # and a trigger's key, as a timer's owner
MAX_NULLS_FOR = DAY  # with no `max_age`; a device that reports hourly must outlast a null or two
_EXACT = 1074  # any float is a whole number of 2 ** -1074


class Count:
    takes_truth = True

    def __init__(self) -> None:
        self.count = self.total = 0

    def item(self, *arguments: Any) -> Any:
        return arguments[0]

    def change(self, device: Any, item: Any, sign: int) -> None:
        self.count, self.total = self.count + sign, self.total + sign * item

    def result(self, device: Any, own: Any) -> Any:
        return self.total


class Mean(Count):
    """In whole numbers, so that no order of adding and removing leaves a trace."""

    takes_truth = False

    def item(self, *arguments: Any) -> Any:
        top, bottom = arguments[0].as_integer_ratio()
        return top << (_EXACT + 1 - bottom.bit_length())

    def result(self, device: Any, own: Any) -> Any:
        return self.total / (self.count << _EXACT) if self.count else NO_DEVICE


class Min(Count):
    takes_truth, place = False, 0

    def __init__(self) -> None:
        self.ordered = SortedList()

    def change(self, device: Any, item: Any, sign: int) -> None:
        (self.ordered.add if sign > 0 else self.ordered.remove)(item)

    def result(self, device: Any, own: Any) -> Any:
        return self.ordered[self.place] if self.ordered else NO_DEVICE


class Max(Min):
    place = -1


class Nearest(Count):
    takes_truth = False

    def __init__(self) -> None:
        self.points = PointIndex()

    def item(self, *arguments: Any) -> Any:
        return tuple(map(float, arguments))

    def change(self, device: Any, item: Any, sign: int) -> None:
        (self.points.add if sign > 0 else self.points.remove)(item, device)

    def result(self, device: Any, own: Any) -> Any:
        found = own and self.points.nearest(own)
        return self.distance(found[0]) if found else NO_DEVICE

    def distance(self, straight: float) -> float:
        return straight


class NearestOnEarth(Nearest):
    """Among points on a ball, the nearest in a straight line is the nearest along it."""

    def item(self, *arguments: Any) -> Any:
        if abs(arguments[0]) > 90 or abs(arguments[1]) > 360:
            return None
        north, east = map(math.radians, arguments)
        return math.cos(north) * math.cos(east), math.cos(north) * math.sin(east), math.sin(north)

    def distance(self, straight: float) -> float:
        return 2 * EARTH_RADIUS * math.asin(min(1.0, straight / 2))


FLEET: dict[str, type[Count]] = {
    "fleet_count": Count,
    "fleet_mean": Mean,
    "fleet_min": Min,
    "fleet_max": Max,
    "nearest": Nearest,
    "nearest_on_earth": NearestOnEarth,
}


class Group:
    """The devices with one value of `per`. Its clock is that of the newest of them."""

    def __init__(self, aggregate: Count) -> None:
        self.aggregate = aggregate
        self.stamp = Stamp(EARLIEST, EARLIEST, EARLIEST, None)
        self.items: dict[Any, Any] = {}  # by device

    def put(self, device: str | None, item: Any, newest: Stamp) -> None:
        if device in self.items:
            self.aggregate.change(device, self.items.pop(device), -1)
        if (newest.time, -newest.anchor) > (self.stamp.time, -self.stamp.anchor):
            self.stamp = Stamp(newest.time, newest.anchor, newest.received, newest.origin)
        if item is not None:
            self.items[device] = item
            self.aggregate.change(device, item, 1)


class FleetValues:
    """One call in one trigger."""

    def __init__(self, trigger: BoundTrigger, call: Input) -> None:
        self.reader = reader_of(trigger, *call.arguments)
        self.arguments, self.kind = call.arguments, FLEET[call.function]
        self.per, self.is_by_group = trigger.rule.per, isinstance(trigger, GroupTrigger)
        self.groups: dict[str | None, Group] = {}

    def build(self, now: int) -> None:
        self.groups = {}
        for device in self.reader.devices():
            self.put(device, now)

    def sample(self, device: str | None, time: int, cause: Cause) -> int:
        for each, _ in self.reader.concerned(device, time, cause):
            self.put(each, cause.now)
        return 0

    def group_name(self, device: str | None) -> str | None:
        return device_name(self.reader.context.attribute(device, self.per)) if self.per else None

    def value(self, device: str | None, at: int) -> Any:
        group = self.groups.get(device if self.is_by_group else self.group_name(device))
        if group is None:
            return (
                NO_GROUP
                if self.per and not self.is_by_group and self.group_name(device) is None
                else NO_DEVICE
            )
        return group.aggregate.result(device, group.items.get(device))

    def named(self, device: str | None) -> dict[str, Any]:
        """For the event: which device is the nearest."""
        group = self.groups.get(self.group_name(device))
        if group and isinstance(group.aggregate, Nearest) and device in group.items:
            found = group.aggregate.points.nearest(group.items[device])
            return {"nearest": min(found[1] - {device}, key=str)} if found else {}
        return {}

    def put(self, device: str | None, now: int) -> bool:
        """Returns whether the device has dropped out. Its values age on its own clock, which may be hours off."""
        reader, name = self.reader, self.group_name(device)
        if (self.per and name is None) or not (newest := reader.newest(device)):
            return False
        group = self.groups.get(name) or self.groups.setdefault(name, Group(self.kind()))
        values, times = reader.values(device, newest.time, Cause()), []
        item = self._item(group, values)
        if item is None and (times := self._pass_over_nulls(device, values)):
            item = self._item(group, values)
        if (max_age := reader.rule.max_age) and item is not None:
            left = max_age - (newest.time - min([*times, *(one.time for one in reader.own_stamps(device))]))
            if left >= 0 and (stale_at := newest.anchor + reader.max_delay + left + 1) > now:
                reader.context.timers.set(AGING + reader.key, device, stale_at)
            else:
                item = None
        has_dropped_out = item is None and device in group.items
        group.put(device, item, newest)
        return has_dropped_out

    def _item(self, group: Group, values: dict[str, Any]) -> Any:
        if self.kind.takes_truth:
            arguments: list[Any] = [truth if type(truth := self.arguments[0].truth(values)) is bool else None]
        else:
            arguments = [number_in(argument.evaluate(values)) for argument in self.arguments]
        return None if None in arguments else group.aggregate.item(*arguments)

    def _pass_over_nulls(self, device: str | None, values: dict[str, Any]) -> list[int]:
        """As for one device, a null changes nothing: the value before it stands. Returns the times of those."""
        times = []
        for name, (topic, place) in self.reader.sources.items():
            state = topic.state_for(device)
            previous, time = (state.previous or {}).get(place, NO_PREVIOUS)
            if previous is None or not is_null(as_number(values.get(name, 0))):
                continue
            if self.reader.rule.max_age or (state.stamp(place) or state).time - time <= MAX_NULLS_FOR:
                values[name] = previous
                times += [time] * (state.device == device)
        return times


def drop_if_silent(trigger: BoundTrigger, device: str | None, now: int) -> None:
    """By timer. Only a count is judged then: a fleet that goes dark must not have the mean of its last device."""
    dropped = [one for one in trigger.computed.values() if type(one) is FleetValues and one.put(device, now)]
    is_counted = any(one.kind is Count for one in dropped)
    if is_counted and isinstance(trigger, GroupTrigger) and trigger.rule.fire == ONCE:
        trigger.judge(group := trigger.subject(device), trigger.clock(group, now), now, Cause())


class GroupTrigger(WakingTrigger):
    """All its variables lie inside `fleet_` functions. A group stands for the device; the whole fleet is None."""

    _speaker: tuple[str | None] | None = None  # the device whose message is being evaluated

    def on_message(self, device: str | None, time: int, now: int, cause: Cause) -> None:
        if cause.late_row:
            return
        speakers = {self.subject(each): each for each, _ in self.concerned(device, time, cause)}
        for group, speaker in speakers.items():
            if newest := self.newest(group):
                self._speaker = (speaker,)
                # The newest time stands still if only devices speak whose clocks are behind it.
                is_behind = newest.time - time > SET_BACK_AFTER
                self.judge(group, self.clock(group, now) if is_behind else newest.time, now, cause)
                self._speaker = None

    def judge(self, group: str | None, at: int, now: int, cause: Cause) -> None:
        self.run_due(group, at, now)
        self.evaluate(group, at, now, cause)

    def subject(self, device: str | None) -> str | None:
        return next(iter(self.computed.values())).group_name(device)

    def concerned(self, device: str | None, time: int, cause: Cause) -> list[tuple[str | None, int]]:
        everyone = super().devices(apart_from=cause.topic) if device is None and self.fans_out else [device]
        return [(each, time) for each in everyone]

    def own_stamps(self, device: str | None) -> Iterator[Stamp]:
        return (values.groups[device].stamp for values in self.computed.values() if device in values.groups)

    def heard(self, device: str | None) -> int | None:
        return max((stamp.received for stamp in self.own_stamps(device)), default=None)

    def devices(self, apart_from: TopicState | None = None) -> list[str | None]:
        return sorted({name for values in self.computed.values() for name in values.groups}, key=str)

    def value_of(self, ref: FieldRef, device: str | None, cause: Cause) -> Any:
        return super().value_of(ref, self._speaker[0] if self._speaker else None, cause)

    @property
    def serves_no_device(self) -> bool:
        return True
