"""The engine's own firing logic, with a note taken of each evaluation."""

from dataclasses import dataclass, field
from typing import Any

from cacher.engine import Engine
from data_collection.firing.conditions import ConditionTriggers
from data_collection.firing.episodes import Episode
from data_collection.firing.silence import SilenceTriggers
from data_collection.firing.watch import Cause, Watch
from data_collection.trigger_rule import TriggerRule
from telemetry.expressions import Unknown


@dataclass(frozen=True, slots=True)
class Step:
    """An evaluation or a timer, and how the trigger stood after it."""

    time: int
    rule: TriggerRule
    values: dict[str, Any]
    fired: bool
    was_open: bool
    is_open: bool
    since: int | None  # when the condition turned true, if it is open or waiting to fire
    counted: int  # towards `count`
    cooled_at: int | None  # when the cooldown ends, if it had fired before

    @property
    def result(self) -> Any:
        return self.rule.condition.evaluate(self.values) if self.rule.condition else True

    @property
    def is_true(self) -> bool:
        result = self.result
        return type(result) is not Unknown and bool(result)

    @property
    def is_waiting(self) -> bool:
        return self.since is not None and not self.is_open


@dataclass(slots=True)
class Tracer:
    """Keeps the steps of one trigger and device from `start` to `end`, and the last one before."""

    engine: Engine
    key: str
    device: str | None
    start: int
    end: int
    steps: list[Step] = field(default_factory=list)
    earlier: Step | None = None

    def attach(self) -> None:
        triggers = self.engine.triggers
        triggers.conditions = _Conditions(self)
        triggers.silences = _Silences(self)

    def before(self, watch: Watch, device: str | None) -> tuple[int, bool] | None:
        """What `note` needs from before a step; None for another trigger or device."""
        if (watch.key, device) != (self.key, self.device):
            return None
        return self.engine.actions.health(self.key).fired, self._episode().is_open

    def note(self, watch: Watch, at: int, cause: Cause, before: tuple[int, bool] | None) -> None:
        if before is None or at > self.end:
            return
        episode, rule = self._episode(), watch.rule
        last = [fired for fired in (episode.fired, episode.fired_late) if fired is not None and fired <= at]
        step = Step(
            time=at,
            rule=rule,
            values=watch.values(self.device, watch.clock(self.device, at) if rule.silence else at, cause),
            fired=self.engine.actions.health(self.key).fired > before[0],
            was_open=before[1],
            is_open=episode.is_open,
            since=episode.since,
            counted=len(episode.counted),
            cooled_at=max(last) + rule.cooldown if last and rule.cooldown else None,
        )
        if at >= self.start:
            self.steps.append(step)
        elif self.earlier is None or at >= self.earlier.time:
            self.earlier = step

    def _episode(self) -> Episode:
        return self.engine.triggers.episodes.of(self.device).get(self.key, _AT_REST)


_AT_REST = Episode()


class _Conditions(ConditionTriggers):
    def __init__(self, tracer: Tracer) -> None:
        plain = tracer.engine.triggers.conditions
        super().__init__(plain.episodes, plain.actions, plain.timers)
        self.tracer = tracer

    def evaluate(self, watch: Watch, device: str | None, at: int, now: int, cause: Cause) -> bool:
        before = self.tracer.before(watch, device)
        stirred = super().evaluate(watch, device, at, now, cause)
        self.tracer.note(watch, at, cause, before)
        return stirred

    def run_due(self, watch: Watch, device: str | None, until: int, now: int) -> None:
        """One timer at a time, so that each is a step."""
        while (episode := self.episodes.of(device).get(watch.key)) and (
            due := self.due(watch, device, episode)
        ) <= until:
            before = self.tracer.before(watch, device)
            super().run_due(watch, device, due, now)
            self.tracer.note(watch, due, Cause(), before)


class _Silences(SilenceTriggers):
    def __init__(self, tracer: Tracer) -> None:
        plain = tracer.engine.triggers.silences
        super().__init__(plain.episodes, plain.actions, plain.timers, plain.outages)
        self.tracer = tracer

    def run_due(self, watch: Watch, device: str | None, now: int) -> None:
        before = self.tracer.before(watch, device)
        super().run_due(watch, device, now)
        self.tracer.note(watch, now - 1, Cause(), before)  # its timer runs just past the silence's length
