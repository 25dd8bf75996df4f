"""One bounded step of a live run.

What a step makes is committed with the run's new state before any of it is published, each entry under a key
of its own. After a crash, either the step left no trace, or its entries are published again as they were, and
the cacher drops those that it has had. So this holds even for a kind that would not make the same twice.
"""

import logging
import shutil
import time
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any

import orjson
from django.conf import settings
from django.db import Error as DatabaseError
from django.db import transaction
from django.utils import timezone

from generators.contract import Config, LogLine, RunContext, Runner, Step
from generators.definition import Definition
from generators.live.entries import devices_in, entries_of, pack, unpack
from generators.live.keyed_tables import update_tables
from generators.live.log import write_log
from generators.models import Run, Status
from generators.models.generator import stored_definition
from generators.models.real_traffic import check_not_real, check_not_reporting
from infrastructure.errors import InputError
from infrastructure.lease import Lease, LeaseLostError
from infrastructure.storable import storable_text
from infrastructure.times import MILLISECOND, MINUTE, SECOND
from telemetry.bus.connection import get_bus
from telemetry.bus.contract import BusUnavailableError, Entry
from telemetry.history.replay import batches_after, newest_position

logger = logging.getLogger(__name__)

STATE_FORMAT = 1
ROWS_A_STEP = 5_000
LEASE = 15 * SECOND
MAX_CATCH_UP = MINUTE
BACKLOG_ALLOWED = 4 * 2**20  # small, so that real messages never wait long behind made-up ones
LEAST_FREE_DISK = 2**30
MAX_UNPACED = 2**30


@dataclass(slots=True)
class Made:
    step: Step
    changes: dict[str, Any] = field(default_factory=dict)  # to the run's row
    definition: Definition | None = None
    entries: list[Entry] = field(default_factory=list)


def step_run(run_id: int) -> bool:
    """True if the run has more to do at once."""
    with suppress(LeaseLostError), Lease(Run.objects.filter(pk=run_id), LEASE):
        try:
            run = Run.objects.select_related("version").get(pk=run_id)
            return _step(run, time.time_ns() // MILLISECOND * MILLISECOND)
        except BusUnavailableError as away:
            _wait(run_id, f"Waiting for the bus: {away}")
    return False


def _step(run: Run, now: int) -> bool:
    # 1. Finish what a crash, or a bus that was away, left half done.
    if run.unsent is not None:
        _publish(run, unpack(bytes(run.unsent)))
    if run.status != Status.RUNNING or run.due_at > now:
        return False
    # 2. Give way.
    if reason := _reason_to_wait():
        _wait(run.pk, reason)
        return False
    # 3. Make the messages, with no transaction open.
    made = _make_or_pause(run, now)
    # 4. Commit them with the state, unless the run was paused or another worker got there first.
    if not _commit(run, made):
        return False
    # 5. Publish.
    if made.entries:
        _publish(run, made.entries)
    return run.status == Status.RUNNING and run.due_at <= now


def _reason_to_wait() -> str:
    if get_bus().backlog() > BACKLOG_ALLOWED:
        return "Waiting for the message cacher to catch up."
    if shutil.disk_usage(settings.TIDEGATE_HOME).free < LEAST_FREE_DISK:
        return f"Waiting for disk space: less than {LEAST_FREE_DISK >> 30} GB is free."
    return ""


def _wait(run_id: int, reason: str) -> None:
    Run.objects.filter(pk=run_id, status=Status.RUNNING).exclude(note=reason).update(note=reason)


def _make_or_pause(run: Run, now: int) -> Made:
    """A step that fails sends nothing and leaves the state as it was."""
    try:
        return _make(run, now)
    except InputError as mistake:
        return Made(Step(pause=mistake.message))
    except DatabaseError:
        raise
    except Exception as failure:
        logger.exception("%s failed", run)
        return Made(Step(pause=f"It failed with {type(failure).__name__}. The worker's log has the details."))


def _make(run: Run, now: int) -> Made:
    definition = stored_definition(run.version)
    config = definition.config
    start = run.clock_start
    if run.was_stopped or now - run.due_at > MAX_CATCH_UP:
        start += now - run.due_at  # its clock stood still; for a new run, that makes the start now
    changes: dict[str, Any] = {"clock_start": start, "was_stopped": False}
    with closing(config.runner(RunContext(start, int(run.seed), live=True), _read_state(run))) as runner:
        if config.inputs:
            step, changes["position"] = _fire(runner, config, run.position or 0, now)
        else:
            step = runner.step(now, ROWS_A_STEP)
        changes["state"] = orjson.dumps({"format": STATE_FORMAT, "state": runner.state()}).decode()
    if not config.speaks_for_real_devices:
        check_not_real(devices_in(step.outputs, definition))
    check_not_reporting(definition.stands_in_for())
    entries = entries_of(step.outputs, run)
    if step.next_at is None:
        changes |= {"due_at": now} if step.pause else {"status": Status.FINISHED, "ended": timezone.now()}
    else:
        changes["due_at"] = step.next_at
        unpaced = run.unpaced_bytes + sum(len(entry.body) for entry in entries) if step.next_at <= now else 0
        changes["unpaced_bytes"] = unpaced
        if unpaced > MAX_UNPACED and not step.pause:
            step.pause = (
                f"It sent {MAX_UNPACED >> 30} GB as fast as it could, and history keeps all of it. "
                "Give it a rate or a limit, or start it again for as much more."
            )
    return Made(step, changes, definition, entries)


def _read_state(run: Run) -> Any:
    if not run.state:
        return None
    saved = orjson.loads(run.state)
    if saved["format"] > STATE_FORMAT:
        raise InputError("A newer Tidegate saved this run. Upgrade Tidegate, or start the generator afresh.")
    return saved["state"]


def _fire(runner: Runner, config: Config, position: int, now: int) -> tuple[Step, int]:
    """Hands over the inputs' messages one at a time, since each may bring on many."""
    whole = Step(next_at=now)
    newest, deadline, made = newest_position(), time.monotonic() + 1, 0
    for last, batch in batches_after(position, config.inputs):
        for index in range(len(batch.payloads)):
            step = runner.receive(batch.part(index, index + 1))
            whole.outputs += step.outputs
            whole.log += step.log
            whole.counts += step.counts
            whole.pause = step.pause
            made += sum(map(len, step.outputs))
            position = last - len(batch.payloads) + index + 1
            if step.is_last:
                whole.next_at = None
            if step.is_last or step.pause or made >= ROWS_A_STEP or time.monotonic() > deadline:
                return whole, position
    whole.next_at = now + 1
    return whole, max(position, newest)


def _commit(run: Run, made: Made) -> bool:
    step = made.step
    changes = {
        "steps": run.steps + 1,
        "entries": run.entries + len(made.entries),
        "messages": run.messages + sum(map(len, step.outputs)),
        "counts": dict(Counter(run.counts) + step.counts),
        "unsent": pack(made.entries) if made.entries else None,
        "has_unsent": bool(made.entries),
        "note": storable_text(step.pause),
        **made.changes,
    }
    if step.pause:
        changes["status"] = Status.PAUSED
        step.log.append(LogLine(time.time_ns(), "ERROR", f"Paused. {step.pause}"))
    with transaction.atomic():
        if not Run.objects.filter(pk=run.pk, steps=run.steps, status=Status.RUNNING).update(**changes):
            return False
        write_log(run, step.log)
        if made.definition:
            update_tables(run, made.definition.config.tables, step.outputs)
    for name, value in changes.items():
        setattr(run, name, value)
    return True


def _publish(run: Run, entries: list[Entry]) -> None:
    get_bus().publish(entries)
    Run.objects.filter(pk=run.pk, steps=run.steps).update(unsent=None, has_unsent=False)
