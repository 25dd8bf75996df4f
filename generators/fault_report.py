"""Which injected faults the triggers caught, how soon, and which events matched no fault."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from generators.faults import Fault
from generators.simulation import Simulation
from infrastructure.times import SECOND, to_iso
from telemetry.fields import FieldRef
from telemetry.topic_names import pulsar_name


@dataclass(frozen=True, slots=True)
class Firing:
    trigger: str
    device: str | None
    at: int  # on the arrival clock


@dataclass(slots=True)
class Injection:
    """One occurrence of a fault on one device."""

    generator: str
    fault: Fault
    device: str | None
    start: int
    caught: dict[str, int]  # by trigger: how long after the start it first fired


class FaultReport:
    """An event catches a fault if it fires for that device, from the fault's start until its grace ends.

    An event or a fault with no device matches any device. `reads` has each trigger's variables: one that is
    known to read nothing that the fault changes did not catch it, whenever it fired.
    """

    def __init__(
        self, simulation: Simulation, reads: Mapping[str, Collection[FieldRef]] | None = None
    ) -> None:
        self._simulation = simulation
        self._faults = [
            (definition.key, fault, frozenset(fault.devices))
            for definition in simulation.definitions
            for fault in definition.config.faults
        ]
        # What a stream or a fired generator passes on is not followed, so any fault may reach its readers.
        direct = {
            pulsar_name(topic.name)
            for definition in simulation.definitions
            for topic in definition.config.topics
            if not definition.config.inputs
        }
        self._unrelated = {
            (trigger, number)
            for trigger, refs in (reads or {}).items()
            for number, (_, fault, _) in enumerate(self._faults)
            if all(ref.is_attribute or (ref.topic_key in direct and not fault.changes(ref)) for ref in refs)
        }
        self._caught: dict[tuple[int, int, str | None], dict[str, int]] = {}
        self.unmatched: list[Firing] = []

    def __bool__(self) -> bool:
        return bool(self._faults)

    def add_event(self, trigger: str, device: str | None, at: int) -> None:
        elapsed = at - self._simulation.start
        matched = False
        for number, (_, fault, devices) in enumerate(self._faults):
            start = fault.last_start(elapsed)
            if start is None or elapsed > start + fault.length + fault.delay + fault.grace:
                continue
            if (trigger, number) in self._unrelated or (
                devices and device is not None and device not in devices
            ):
                continue
            matched = True
            caught = self._caught.setdefault((number, start, device if devices else None), {})
            caught.setdefault(trigger, elapsed - start)
        if self._faults and not matched:
            self.unmatched.append(Firing(trigger, device, at))

    def injections(self) -> list[Injection]:
        """Those that began while their generator was sending, in time order."""
        found = []
        for number, (key, fault, _) in enumerate(self._faults):
            for start in fault.starts_before(self._simulation.elapsed(key)):
                shared = self._caught.get((number, start, None), {})
                devices: Sequence[str | None] = fault.devices
                for device in devices or [None]:
                    caught = shared | self._caught.get((number, start, device), {})
                    found.append(Injection(key, fault, device, self._simulation.start + start, caught))
        return sorted(found, key=lambda injection: injection.start)

    def records(self) -> Iterator[dict[str, Any]]:
        """For a backtest's JSON Lines."""
        for injection in self.injections():
            yield {
                "kind": "fault",
                "generator": injection.generator,
                "fault": injection.fault.name,
                "device": injection.device,
                "start": to_iso(injection.start),
                "end": to_iso(injection.start + injection.fault.length),
                "caught": bool(injection.caught),
                "seconds_to_catch": {trigger: wait / SECOND for trigger, wait in injection.caught.items()},
            }
        for firing in self.unmatched:
            yield {
                "kind": "unmatched",
                "trigger": firing.trigger,
                "device": firing.device,
                "at": to_iso(firing.at),
            }
