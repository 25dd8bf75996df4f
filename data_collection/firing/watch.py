"""A trigger, bound to the last values that it reads."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from data_collection.trigger_rule import TriggerRule
from telemetry.devices import DeviceSettings
from telemetry.expressions import Unknown
from telemetry.expressions.checking import HISTORY_FUNCTIONS, ZONES
from telemetry.fields import ABSENT, FieldRef, read_field
from telemetry.messages import Origin, Payload
from telemetry.times import EARLIEST, SECOND
from telemetry.tracks import Reading, Stamp, TopicTracks
from telemetry.zones import ZoneShape


@dataclass(slots=True)
class Cause:
    """The message for which a trigger is evaluated. A timer or a changed rule has no topic."""

    topic: TopicTracks | None = None
    payload: Payload = field(default_factory=dict)
    carried: dict[str, Any] = field(default_factory=dict)
    origin: Origin | None = None
    depth: int = 0  # of the event that this message tells of
    late: bool = False
    retained: bool = False


@dataclass(slots=True)
class Surroundings:
    """What every trigger can read."""

    topics: dict[str, TopicTracks]  # by Pulsar name
    devices: Mapping[str, DeviceSettings] = field(default_factory=dict)
    zones: Mapping[str, ZoneShape] = field(default_factory=dict)

    def last_value(self, ref: FieldRef, device: str | None) -> Any:
        if ref.is_attribute:
            settings = self.devices.get(device or "")
            return read_field(settings.attributes, ref.field) if settings else ABSENT
        reading = self.topics[ref.topic_key].reading(device, ref.field)
        return reading.value if reading and reading.stamp else ABSENT


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    topic: TopicTracks
    field: str
    has_history: bool  # prev, age or one of their kin is applied to it


class Watch:
    def __init__(self, rule: TriggerRule, order: int, surroundings: Surroundings) -> None:
        self.rule = rule
        self.key = rule.key
        self.order = order
        self.surroundings = surroundings
        self.inputs = frozenset().union(*(expression.inputs for expression in rule.expressions))
        self.attributes = {name: ref for name, ref in rule.variables.items() if ref.is_attribute}
        self.sources = [
            Source(
                name,
                surroundings.topics[ref.topic_key],
                ref.field,
                any(f"{function}({name})" in self.inputs for function in HISTORY_FUNCTIONS),
            )
            for name, ref in rule.variables.items()
            if not ref.is_attribute
        ]
        self.fields: dict[TopicTracks, set[str]] = {}
        for source in self.sources:
            self.fields.setdefault(source.topic, set()).add(source.field)
        self.max_delay = max(topic.settings.max_delay for topic in self.fields)

    def values(self, device: str | None, at: int, cause: Cause) -> dict[str, Any]:
        """The inputs of its expressions, at the time `at` on the device's clock."""
        values: dict[str, Any] = {}
        max_age = self.rule.max_age
        for source in self.sources:
            name = source.name
            carried = source.topic is cause.topic and source.field in cause.carried
            if carried and cause.late:
                values[name] = cause.carried[source.field]
                if source.has_history:
                    values |= _late_history(name, values[name])
                continue
            reading = source.topic.reading(device, source.field)
            if reading and reading.stamp:
                age = 0 if carried else max(0, at - reading.stamp.time)
                values[name] = (
                    Unknown(f"{name} is older than max_age") if 0 < max_age < age else reading.value
                )
                if source.has_history:
                    values |= _history(name, values[name], reading, reading.stamp, carried, age)
            elif source.has_history:
                values[f"changed({name})"] = False
        for name, ref in self.attributes.items():
            if (value := self.surroundings.last_value(ref, device)) is not ABSENT:
                values[name] = value
        if ZONES in self.inputs:
            values[ZONES] = self.surroundings.zones
        return values

    def own_readings(self, device: str | None) -> Iterator[Reading]:
        for source in self.sources:
            if (track := source.topic.tracks.get(device)) and (reading := track.readings.get(source.field)):
                yield reading

    def stamps(self, device: str | None) -> Iterator[Stamp]:
        """Of the values that it reads for the device, shared ones included."""
        for source in self.sources:
            if (reading := source.topic.reading(device, source.field)) and reading.stamp:
                yield reading.stamp

    def origin(self, device: str | None, cause: Cause) -> Origin | None:
        """Of an event. One made-up value makes it made-up."""
        found = cause.origin
        for source in self.sources:
            if source.topic is cause.topic and source.field in cause.carried and not cause.late:
                continue  # it came with the cause
            reading = source.topic.reading(device, source.field)
            origin = reading.stamp.origin if reading and reading.stamp else None
            if origin and (found is None or (origin.simulated and not found.simulated)):
                found = origin
        return found

    def newest(self, device: str | None) -> Stamp | None:
        newest = None
        for reading in self.own_readings(device):
            stamp = reading.stamp
            if stamp and (newest is None or (stamp.time, -stamp.anchor) > (newest.time, -newest.anchor)):
                newest = stamp
        return newest

    def clock(self, device: str | None, now: int) -> int:
        """The device's clock: the newest time seen from it, plus the arrival time since."""
        newest = self.newest(device)
        return newest.time + max(0, now - newest.anchor - self.max_delay) if newest else now

    def arrival_of(self, device: str | None, moment: int) -> int:
        """When the device's clock will reach `moment`, if it says no more."""
        newest = self.newest(device)
        if newest is None:
            return moment
        return newest.anchor + (moment - newest.time + self.max_delay if moment > newest.time else 0)

    def heard(self, device: str | None) -> int | None:
        """When a message of the device's own last carried one of the variables."""
        if device is None and not self._serves_no_device():
            return None
        heard = max((reading.heard for reading in self.own_readings(device)), default=EARLIEST)
        return None if heard == EARLIEST else heard

    def devices(self, apart_from: TopicTracks | None = None) -> list[str | None]:
        """Those that it has heard from, in a fixed order. None stands for a trigger with only shared topics."""
        named = {
            device
            for topic, fields in self.fields.items()
            if topic is not apart_from
            for device, track in topic.tracks.items()
            if device is not None and not fields.isdisjoint(track.readings)
        }
        return [*([None] if self._serves_no_device() else []), *sorted(named)]

    def _serves_no_device(self) -> bool:
        return all(None in topic.tracks for topic in self.fields if topic.has_devices)


def _history(
    name: str, value: Any, reading: Reading, stamp: Stamp, carried: bool, age: int
) -> dict[str, Any]:
    previous = reading.previous
    history: dict[str, Any] = {
        f"age({name})": age / SECOND,
        f"changed({name})": False,
        f"last({name})": reading.value,
    }
    if value is None or type(value) is Unknown:
        unknown = value or Unknown(f"{name} is null")
        history[f"rate({name})"] = unknown
        if carried:
            history[f"changed({name})"] = unknown
    elif previous is not None:
        history[f"changed({name})"] = carried and value != previous
        history[f"rate({name})"] = _rate(name, value, previous, stamp.time - reading.previous_time)
    if previous is not None:
        history[f"prev({name})"] = value if type(value) is Unknown else previous
    return history


def _rate(name: str, value: Any, previous: Any, between: int) -> float | Unknown:
    if between == 0:
        return Unknown(f"the last two values of {name} have the same time")
    try:
        return (value - previous) / (between / SECOND)
    except (TypeError, OverflowError):
        return Unknown(f"rate({name}): it needs numbers", is_error=True)


def _late_history(name: str, value: Any) -> dict[str, Any]:
    # What came just before a late message is not kept.
    unknown = Unknown("the message is late")
    return {f"{function}({name})": unknown for function in HISTORY_FUNCTIONS} | {
        f"age({name})": 0.0,
        f"last({name})": value,
    }
