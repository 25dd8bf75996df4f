"""Fires a `records` generator, by the clock or by its input point."""

import time
from typing import Any

from generators.contract import LogLine, RunContext, Runner, Step
from generators.outputs import add_message
from generators.records.config import RecordsSettings
from generators.records.methods import Firing, History, Missing, Record, TriggerPoint
from generators.records.resources import messages_of
from generators.records.selection import AssetTarget
from infrastructure.errors import InputError
from infrastructure.times import MILLISECOND, NEVER, to_iso
from telemetry.messages import Batch, Payload

_SECONDS_A_STEP = 1


class RecordsConfig(RecordsSettings):
    def runner(self, context: RunContext, state: Any) -> Runner:
        return RecordsRunner(self, context, state)


class RecordsRunner(Runner):
    def __init__(self, config: RecordsSettings, context: RunContext, saved: Any) -> None:
        self._config, self._context = config, context
        saved = saved or {"firings": 0, "ticks": 0, "run_start": context.start}
        self._firings, self._ticks, self._run_start = saved["firings"], saved["ticks"], saved["run_start"]
        self._first_tick = (
            self._run_start if config.method.makes_up_for_pauses(self._run_start) else context.start
        )
        history_of = config.reads if isinstance(config.method, History) else ()
        self._readings = config.surroundings.resources.readings(context, config.surroundings, history_of)

    def step(self, until: int, most: int) -> Step:
        step, made = Step(), 0
        deadline = time.monotonic() + _SECONDS_A_STEP
        while (at := self._next_tick()) is not None and at <= until and not step.pause:
            made += self._fire(step, at)
            if not step.pause:
                self._ticks = (at - self._first_tick) // self._config.every + 1
            if made >= most or time.monotonic() > deadline:
                break
        step.next_at = self._next_tick()
        return step

    def receive(self, batch: Batch) -> Step:
        step, point = Step(), self._config.input_point
        assert point is not None
        for received, heard in messages_of(batch, self._config.surroundings.topic(batch.topic)):
            if (ready_at := self._ready_at()) is None or step.pause:
                break
            if (record := point.record_in(batch.topic, heard)) is None:
                continue
            if problem := point.problem(record):
                self._refuse(step, received, problem, record)
            elif received < ready_at:
                step.counts["skipped, as the next range was not over"] += 1
            else:
                self._fire(step, received)
        step.is_last = self._ready_at() is None
        return step

    def state(self) -> Any:
        return {"firings": self._firings, "ticks": self._ticks, "run_start": self._run_start}

    def _ready_at(self) -> int | None:
        if self._firings == self._config.limit:
            return None
        return self._config.method.ready_at(self._firings, self._run_start)

    def _next_tick(self) -> int | None:
        if (ready_at := self._ready_at()) is None:
            return None
        start, every = self._first_tick, self._config.every
        at = start + max(self._ticks, -((start - ready_at) // every)) * every
        return at if at < NEVER else None

    def _fire(self, step: Step, now: int) -> int:
        """Returns how many messages it made. One that cannot be done pauses the run, and stays to be done."""
        config = self._config
        paused = self._context.start - self._run_start
        firing = Firing(self._firings, now, self._run_start, paused, self._context.seed, self._readings)
        try:
            results = list(config.method.records(firing))
        except InputError as mistake:
            step.pause = mistake.message
            return 0
        attributes = self._attributes(firing)
        for result in results:
            if isinstance(result, Missing):
                target = result.target
                self._report(
                    step, now, f"{target.asset}, {target.point.name}: {result.reason}", _names(target)
                )
            else:
                payload = _payload(result, attributes)
                topic = config.addressing.address(result.target.point, payload)
                add_message(step, topic, payload, now)
        self._firings += 1
        return len(results)

    def _attributes(self, firing: Firing) -> dict[str, Any]:
        method, chosen_by = self._config.method, self._config.selection.label
        is_trigger = isinstance(method, TriggerPoint)
        return {
            "assetCfg": chosen_by,
            "generateBy": method.label,
            **method.attributes(firing),
            "offset": firing.count,
            "curQueryBatch": firing.count + 1,
            "triggerPoint": is_trigger,
            **({"generatorKey": chosen_by} if is_trigger else {}),
        }

    def _refuse(self, step: Step, now: int, problem: str, record: Payload) -> None:
        if self._config.on_error == "send_to_error":
            self._report(step, now, problem, record)
        elif self._config.on_error == "stop":
            step.pause = problem
        else:
            step.counts["discarded"] += 1

    def _report(self, step: Step, now: int, problem: str, record: Payload) -> None:
        step.counts["sent to error"] += 1
        step.log.append(LogLine(now, "ERROR", problem))
        if topic := self._config.error_topic:
            add_message(step, topic, {"time": to_iso(now), "error": problem, "record": record}, now)


def _names(target: AssetTarget) -> Payload:
    return {"assetId": target.asset, "modelId": target.model, "pointId": target.point.name}


def _payload(record: Record, attributes: dict[str, Any]) -> Payload:
    return _names(record.target) | {
        "time": record.time // MILLISECOND,
        "value": record.value,
        "attr": {"recordGenerator": attributes | {"mocked": True} if record.is_mock else attributes},
    }
