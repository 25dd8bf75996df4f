"""Functions over the last values of a trigger's devices. A new one is one class here, and one line in FLEET.

Each device's value is replaced as its messages come, so a message's cost does not grow with the fleet. All of it
follows from the last values, and so is built again and never stored.
"""

import heapq
import math
from collections.abc import Iterator
from typing import Any

from sortedcontainers import SortedList

from data_collection.firing.actions import Cause
from data_collection.firing.conditions import ConditionTrigger
from data_collection.firing.last_values import Stamp, TopicState
from data_collection.firing.nearest import PointIndex
from data_collection.firing.samples import reader_of
from data_collection.firing.trigger import BoundTrigger
from infrastructure.times import EARLIEST
from telemetry.devices import device_name
from telemetry.expressions import Input, Unknown
from telemetry.fields import FieldRef
from telemetry.values import number_in
from telemetry.zones import EARTH_RADIUS

NO_DEVICE = Unknown("has no device with a value")
NO_GROUP = Unknown("is for a device that lacks the attribute in `per`")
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
        self.items: dict[Any, tuple[Any, int]] = {}  # by device, with the time of its oldest variable
        self._aging: list[tuple[int, str]] = []  # a heap with each device once, at an earlier time of its own
        self._queued: set[str] = set()

    def put(self, device: str | None, item: Any, oldest: int, newest: Stamp, max_age: int) -> None:
        self._remove(device)
        if (newest.time, -newest.anchor) > (self.stamp.time, -self.stamp.anchor):
            self.stamp = Stamp(newest.time, newest.anchor, newest.received, newest.origin)
        if item is not None:
            self.items[device] = item, oldest
            self.aggregate.change(device, item, 1)
            if max_age and (device or "") not in self._queued:
                self._queued.add(device or "")
                heapq.heappush(self._aging, (oldest, device or ""))
        while self._aging and self.stamp.time - self._aging[0][0] > max_age:
            name = heapq.heappop(self._aging)[1]
            if (found := self.items.get(name or None)) and self.stamp.time - found[1] <= max_age:
                heapq.heappush(self._aging, (found[1], name))
            else:
                self._queued.remove(name)
                self._remove(name or None)

    def _remove(self, device: str | None) -> None:
        if found := self.items.pop(device, None):
            self.aggregate.change(device, found[0], -1)


class FleetValues:
    """One call in one trigger."""

    def __init__(self, trigger: BoundTrigger, call: Input) -> None:
        self.reader = reader_of(trigger, *call.arguments)
        self.arguments, self.kind = call.arguments, FLEET[call.function]
        self.per, self.is_by_group = trigger.rule.per, isinstance(trigger, GroupTrigger)
        self.groups: dict[str | None, Group] = {}

    def build(self) -> None:
        self.groups = {}
        for device in self.reader.devices():
            self._put(device)

    def sample(self, device: str | None, time: int, cause: Cause) -> int:
        for each, _ in self.reader.concerned(device, time, cause):
            self._put(each)
        return 0

    def group_name(self, device: str | None) -> str | None:
        return device_name(self.reader.context.attribute(device, self.per)) if self.per else None

    def value(self, device: str | None, at: int) -> Any:
        group = self.groups.get(device if self.is_by_group else self.group_name(device))
        if group is None:
            return NO_GROUP if self.per and self.groups else NO_DEVICE
        return group.aggregate.result(device, group.items.get(device, (None,))[0])

    def named(self, device: str | None) -> dict[str, Any]:
        """For the event: which device is the nearest."""
        group = self.groups.get(self.group_name(device))
        if group and isinstance(group.aggregate, Nearest) and device in group.items:
            found = group.aggregate.points.nearest(group.items[device][0])
            return {"nearest": min(found[1] - {device}, key=str)} if found else {}
        return {}

    def _put(self, device: str | None) -> None:
        reader, name = self.reader, self.group_name(device)
        if (self.per and name is None) or not (newest := reader.newest(device)):
            return
        group = self.groups.get(name) or self.groups.setdefault(name, Group(self.kind()))
        values = reader.values(device, newest.time, Cause())
        if self.kind.takes_truth:
            arguments: list[Any] = [truth if type(truth := self.arguments[0].truth(values)) is bool else None]
        else:
            arguments = [number_in(argument.evaluate(values)) for argument in self.arguments]
        item = None if None in arguments else group.aggregate.item(*arguments)
        oldest = min(stamp.time for stamp in reader.own_stamps(device))
        group.put(device, item, oldest, newest, reader.rule.max_age)


class GroupTrigger(ConditionTrigger):
    """All its variables lie inside `fleet_` functions. A group stands for the device; the whole fleet is None."""

    _speaker: tuple[str | None] | None = None  # the device whose message is being evaluated

    def on_message(self, device: str | None, time: int, now: int, cause: Cause) -> None:
        if cause.late_row:
            return
        speakers = {self.subject(each): each for each, _ in self.concerned(device, time, cause)}
        for group, speaker in speakers.items():
            if newest := self.newest(group):
                self._speaker = (speaker,)
                self.run_due(group, newest.time, now)
                self.evaluate(group, newest.time, now, cause)
                self._speaker = None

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
