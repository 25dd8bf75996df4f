"""Takes the samples of sliding windows from messages, saves them, and evaluates their triggers by timer."""

import ast
import hashlib
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

from data_collection.firing.actions import Cause
from data_collection.firing.last_values import DeviceState, TopicState
from data_collection.firing.sliding import IN_DOUBT, NO_NUMBERS, WINDOWS, Held, Window
from data_collection.firing.trigger import BoundTrigger, Context
from data_collection.firing.waking import WakingTrigger
from data_collection.trigger_rule import TriggerRule
from infrastructure.times import EARLIEST, NEVER, SECOND
from telemetry.expressions import Expression, Input, Kind, Unknown
from telemetry.values import as_number, is_null, number_in

MAX_SAMPLE = 1e150  # its square must be a number too
SAMPLES_IN_A_RECORD = 50_000
_RECORD_COST = 20  # of each stored record, counted in samples
_NULL = Unknown("is null")


class Series:
    """An expression's samples, in a window for each device. Triggers that ask for the same share one."""

    def __init__(self, kind: type[Window], length: int) -> None:
        self.kind, self.length, self.blank = kind, length, kind(length)
        self.by_device: dict[str | None, Window] = {}
        self.refused: set[str | None] = set()  # the devices that gave only what cannot be a sample
        self.timed = 0  # the bits of the triggers that are evaluated by its timers
        self.journal: list[Any] = []  # since it was saved: a device, a time and a sample, repeated
        self.is_edited = False  # in a way that the journal does not hold

    def bind(self, reader: BoundTrigger, expression: Expression) -> None:
        self.reader, self.expression, self.timed = reader, expression, 0

    def window(self, device: str | None) -> Window:
        """One on shared topics serves every device."""
        found = self.by_device.get(device) or self.by_device.get(None)
        return found or (NO_NUMBERS if device in self.refused or None in self.refused else self.blank)

    def value(self, device: str | None, at: int) -> Any:
        return self.window(device).at(at)

    def named(self, device: str | None) -> dict[str, Any]:
        """What an event's values gain."""
        return {}

    def sample(self, device: str | None, time: int, cause: Cause) -> int:
        """Of a message that carries one of its variables. Gives the triggers whose timers it may have moved."""
        reader, moved = self.reader, False
        for each, at in reader.concerned(device, time, cause):
            if type(sample := self._sample_of(reader.values(reader.subject(each), at, cause))) is not Unknown:
                moved |= self.add(each, at, sample)
            elif sample.is_error and each not in self.by_device and each not in self.refused:
                self.refused.add(each)
                self.journal += each, at, None
        return self.timed if moved else 0

    def hold(self, state: DeviceState, cause: Cause) -> int:
        """Of a late message, which may be from a clock that was set back. Gives the same as `sample`."""
        assert state.behind
        window = self.by_device.get(state.device)
        if (
            not window
            or type(sample := self._sample_of(self.reader.values(state.device, cause.time, cause))) is Unknown
        ):
            return 0
        held = [state.behind[0], state.time + cause.now - state.anchor, sample]
        self.journal += state.device, cause.time, held
        window.hold(cause.time, *held)
        return self.timed

    def replay(self, device: str | None, time: int, entry: Any) -> None:
        """One from the journal."""
        if entry is None:
            self.refused.add(device)
        elif type(entry) is list:
            self.by_device[device].hold(time, *entry)
        else:
            self.add(device, time, entry)

    def add(self, device: str | None, time: int, sample: Any) -> bool:
        window = self.by_device.get(device) or self.by_device.setdefault(device, self.new_window(device))
        self.journal += device, max(time, window.time), sample
        return window.add(max(time, window.time), sample)

    def new_window(self, device: str | None) -> Window:
        return self.kind(self.length)

    def _sample_of(self, values: dict[str, Any]) -> Any:
        """Unknown if there is none."""
        takes = self.kind.takes
        value = self.expression.truth(values) if takes == "truth" else self.expression.evaluate(values)
        if type(value) is Unknown or takes == "truth":
            return value
        if takes == "anything":
            return True
        if (number := number_in(value)) is not None and abs(number) < MAX_SAMPLE:
            return float(number)
        return _NULL if is_null(as_number(value)) else NO_NUMBERS.value


class Samples:
    """All series, and their stored form: a snapshot, and the journal since until that is four times as long."""

    def __init__(self) -> None:
        self.by_key: dict[str, Series] = {}
        self._stored: dict[str, list[int]] = {}  # by key: its records, the snapshot's size, the journal's
        self._restored: dict[str, list[Any]] = {}

    def install(self, triggers: list[BoundTrigger]) -> None:
        before, self.by_key = self.by_key, {}
        for trigger in triggers:
            for name, one in trigger.inputs.items():
                if one.kind is Kind.WINDOW:
                    reader = reader_of(trigger, *one.arguments)
                    key = hashlib.sha256(
                        f"{one.function} {one.window} {reader.rule.logic}".encode()
                    ).hexdigest()[:24]
                    if key not in self.by_key:
                        self.by_key[key] = before.get(key) or self._new(key, one)
                        self.by_key[key].bind(reader, one.arguments[0])
                    trigger.computed[name] = self.by_key[key]
        self._restored = {}
        for trigger in triggers:
            if isinstance(trigger, WindowTrigger):
                trigger.find_timers()

    def on(self, topic: TopicState) -> list[Series]:
        return [series for series in self.by_key.values() if topic in series.reader.fields]

    def forget(self, topic: TopicState | None, devices: Any = None) -> None:
        """Of these devices, or of all that are on the topic."""
        for series in self.on(topic) if topic else self.by_key.values():
            known = series.by_device.keys() | series.refused
            for device in known if devices is None else known.intersection(devices):
                series.by_device.pop(device, None)
                series.refused.discard(device)
                series.is_edited = True

    def shift(self, topic: TopicState, device: str | None, jump: int, was_set_back: bool) -> None:
        """If its clock `was_set_back`, the messages that showed it were not late, and give their samples."""
        for series in self.on(topic):
            if (window := series.by_device.get(device)) and next(iter(series.reader.fields)) is topic:
                held = window.take_held()
                window.shift(jump)
                for time, sample in held if was_set_back else ():
                    window.add(max(time, window.time), sample)
                window.value, series.is_edited = window.at(window.time), True

    def trim(self) -> None:
        """So that an engine that is seldom saved, or never, holds no long journal."""
        for key, series in self.by_key.items():
            if len(series.journal) > 6 * (self._stored.get(key, [0, 0])[1] + SAMPLES_IN_A_RECORD):
                series.journal.clear()
                series.is_edited = True

    def take_changes(self) -> dict[str, Any]:
        changes: dict[str, Any] = {}
        for key in self._stored.keys() - self.by_key.keys():
            changes |= dict.fromkeys(f"{key} {number}" for number in range(self._stored.pop(key)[0]))
        for key, series in self.by_key.items():
            count, snapshot, rest = self._stored.get(key, (0, 0, 0))
            rest += len(series.journal) // 3 + _RECORD_COST * bool(series.journal)
            if series.is_edited or rest > 4 * snapshot + SAMPLES_IN_A_RECORD // 5:
                changes |= dict.fromkeys(f"{key} {number}" for number in range(count))
                records = list(_snapshot(series))
                changes |= {f"{key} {number}": record for number, record in enumerate(records)}
                self._stored[key] = [len(records), sum(record["size"] for record in records), 0]
            elif series.journal:
                changes[f"{key} {count}"] = {"journal": series.journal.copy()}
                self._stored[key] = [count + 1, snapshot, rest]
            series.journal.clear()
            series.is_edited = False
        return changes

    def restore(self, saved: dict[str, Any]) -> None:
        """Before the triggers are installed."""
        for name in sorted(saved, key=lambda name: int(name.partition(" ")[2])):
            self._restored.setdefault(key := name.partition(" ")[0], []).append(record := saved[name])
            count, snapshot, rest = self._stored.get(key, (0, 0, 0))
            rest += len(record.get("journal", ())) // 3 + _RECORD_COST
            self._stored[key] = [count + 1, snapshot + record.get("size", 0), rest]

    def _new(self, key: str, one: Input) -> Series:
        series = Series(WINDOWS[one.function], one.window)
        for record in self._restored.get(key, ()):
            series.refused.update(record.get("refused", ()))
            for device, saved, *held in record.get("windows", ()):
                window = series.by_device[device] = series.new_window(device)
                window.restore(saved)
                window.held = Held(**held[0]) if held else None
                window.value = window.at(window.time)
            journal = iter(record.get("journal", ()))
            for device, time, sample in zip(journal, journal, journal, strict=True):
                series.replay(device, time, sample)
        series.journal.clear()
        series.is_edited = key in self._stored and key not in self._restored  # those were another's
        return series


def _snapshot(series: Series) -> Iterator[dict[str, Any]]:
    windows, size = [], 0
    for device, window in series.by_device.items():
        windows.append((device, window.saved(), *([asdict(window.held)] if window.held else [])))
        size += len(window.times) - window.head + 2
        if size >= SAMPLES_IN_A_RECORD:
            yield {"windows": windows, "size": size}
            windows, size = [], 0
    yield {"windows": windows, "size": size, "refused": list(series.refused)}


def reader_of(trigger: BoundTrigger, *arguments: Expression) -> BoundTrigger:
    """What reads a function's arguments: a trigger that has only their variables."""
    rule, names = trigger.rule, {name for argument in arguments for name in argument.variables}
    variables = {
        name: ref
        for name, ref in rule.variables.items()
        if name in names or names.isdisjoint(trigger.sources)
    }
    inner = TriggerRule(rule.key, variables, arguments[0], "", max_age=rule.max_age)
    return BoundTrigger(replace(inner, clear=arguments[-1]), 0, trigger.context)


class WindowTrigger(WakingTrigger):
    """It is also evaluated when a window becomes empty, and where `time_true` or `since` crosses a constant."""

    def __init__(self, rule: TriggerRule, order: int, context: Context) -> None:
        super().__init__(rule, order, context)
        self._timers: list[tuple[Series, set[int]]] = []

    def find_timers(self) -> None:
        """A lone window that is unknown once it is empty needs none: an unknown result changes nothing."""
        windows = {name: series for name, series in self.computed.items() if isinstance(series, Series)}
        if len(windows) > 1 or any(one.kind.ages for one in windows.values()) or self.rule.has_fallback:
            self._timers = [(series, self._limits(name)) for name, series in windows.items()]
        for series, limits in self._timers:
            series.timed |= self.bit
            if series.kind is WINDOWS["since"]:
                series.length = min(
                    [*limits, NEVER if series.timed == self.bit else series.length], default=NEVER
                )
                for window in series.by_device.values():
                    window.length = series.length
        self.has_timers = bool(self._timers) or self.has_borders

    def truth(self, device: str | None, at: int, cause: Cause, is_open: bool) -> bool | Unknown:
        """A timer judges nothing while a window is in doubt, or `default` would take that for a fault."""
        if not cause.topic and any(
            at + 1 < series.window(device).doubted_until for series, _ in self._timers
        ):
            return IN_DOUBT
        return super().truth(device, at, cause, is_open)

    def next_moment(self, device: str | None) -> int:
        if device is None and not self.serves_no_device:
            return NEVER
        woke, moment = self.states.get(self.key, device).woke, super().next_moment(device)
        for series, limits in self._timers:
            if (window := series.window(device)).time > EARLIEST:
                found = window.next_moment(max(woke + (woke == window.time), window.time), limits)
                moment = min(moment, found - (found == window.time + 1))  # a crossing at the sample itself
                if (doubt_ends := window.doubted_until) > max(woke, window.time):
                    moment = min(moment, doubt_ends)
        return moment

    def _limits(self, name: str) -> set[int]:
        nodes = (node for expression in self.rule.expressions for node in ast.walk(expression.tree))
        pairs = [(node.left, node.comparators[0]) for node in nodes if isinstance(node, ast.Compare)]
        others = [
            other for pair in pairs for one, other in (pair, pair[::-1]) if getattr(one, "id", "") == name
        ]
        numbers = (number_in(other.value) for other in others if isinstance(other, ast.Constant))
        return {round(number * SECOND) for number in numbers if number is not None and 0 <= number < 1e9}
