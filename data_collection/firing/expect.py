"""Triggers that fire when what must follow does not: a command with no acknowledgement. On the device's clock."""

from typing import Any

import orjson

from data_collection.firing.actions import OVERRIDES, Cause
from data_collection.firing.conditions import ConditionTrigger
from infrastructure.times import NEVER
from telemetry.devices import device_name
from telemetry.expressions import Expression, Unknown
from telemetry.fields import ABSENT, FieldRef

MAX_WAITS = 1000  # of one device
TOO_MANY_WAITS = Unknown(
    f"Not waited for: a device has at most {MAX_WAITS:,} waits. Check `match`.", is_error=True
)


def wait_name(value: Any) -> str:
    """7 and "7" are one."""
    return device_name(value) or orjson.dumps(value).decode()


class ExpectTrigger(ConditionTrigger):
    """A wait is its start, the values then and the message's overrides. They are kept in order of start."""

    _due_values: dict[str, Any] = {}  # of the wait that is firing

    def evaluate(self, device: str | None, at: int, now: int, cause: Cause) -> None:
        rule, before, values = self.rule, self.before_step(device), self.values(device, at, cause)
        sent, answered = rule.match or ("", "")
        waits, traced = self.states.get(self.key, device).waits, []
        if (waits or before) and (answers := self._truth(rule.expect, values, cause)) is not None:
            name = self._name_in(answered, device, cause)
            if is_answered := answers and name in waits and not (cause.late_row and at < waits[name][0]):
                self._remove(device, name)
            traced.append(("answered" if is_answered else "unmatched" if answers else "refusal", name))
        if self._truth(rule.condition, values, cause) and not (cause.late_row or cause.retained):
            name = self._name_in(sent, device, cause)
            traced.append(("running" if name in waits else "began", name))
            self._start(device, name, at, cause)
        self.settle(device)
        if before:
            self.after_step(before, device, at, at, cause, *traced)

    def run_due(self, device: str | None, until: int, now: int) -> None:
        while (due := self.next_due(device)) <= until and due < NEVER:
            before, name = self.before_step(device), next(iter(self.states.get(self.key, device).waits))
            start, self._due_values, overrides, depth = self._remove(device, name)
            self.fire(device, start, due, now, Cause(payload=overrides, depth=depth))
            self.settle(device)
            if before:
                self.after_step(before, device, due, due, Cause(), ("expired", name))

    def next_due(self, device: str | None) -> int:
        first = next(iter(self.states.get(self.key, device).waits.values()), None)
        return min(NEVER, first[0] + self.rule.within) if first else NEVER

    def settle(self, device: str | None) -> None:
        is_waiting = bool(self.states.get(self.key, device).waits)
        self.states.mark(device, self.bit, False, False, is_waiting)
        if is_waiting:
            self._set_timer(device)

    def on_change(self, device: str | None, now: int, is_edited: bool) -> None:
        self.settle(device)

    def value_of(self, ref: FieldRef, device: str | None, cause: Cause) -> Any:
        return (
            self._due_values.get(str(ref), ABSENT)
            if not ref.is_attribute
            else super().value_of(ref, device, cause)
        )

    def _truth(self, expression: Expression | None, values: dict[str, Any], cause: Cause) -> bool | None:
        """None for a message that carries none of its variables."""
        assert expression
        sources = (self.sources[name] for name in expression.variables if name in self.sources)
        return expression.truth(values) is True if any(cause.carries(*one) for one in sources) else None

    def _name_in(self, variable: str, device: str | None, cause: Cause) -> str | None:
        """Of a wait. Without `match` there is one wait."""
        value = super().value_of(self.rule.variables[variable], device, cause) if variable else ""
        return None if value is ABSENT or value is None else wait_name(value)

    def _start(self, device: str | None, name: str | None, at: int, cause: Cause) -> None:
        waits = self.states.get(self.key, device).waits
        if name is None or name in waits:
            return
        if len(waits) >= MAX_WAITS:
            self.context.actions.count_unknown(self.key, TOO_MANY_WAITS)
            return
        found = ((ref, ConditionTrigger.value_of(self, ref, device, cause)) for ref in self.rule.fields)
        values = {str(ref): value for ref, value in found if value is not ABSENT}
        overrides = {key: cause.payload[key] for key in OVERRIDES if key in cause.payload}
        self.states.edit(self.key, device).waits[name] = [at, values, overrides, cause.depth]

    def _remove(self, device: str | None, name: Any) -> list[Any]:
        waits = self.states.edit(self.key, device).waits
        wait = waits.pop(name)
        if not waits:
            self.states.drop(self.key, device)
        return wait
