"""A generator's first rows, on the simulated clock. Nothing is sent or stored."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import repeat

from generators.contract import LogLine
from generators.definition import Definition
from generators.simulation import Simulation, step_batches
from infrastructure.errors import InputError
from infrastructure.times import SECOND
from telemetry.messages import Payload

ROWS = 10
MAX_ROWS = 1000
PATIENCE = 2.0


@dataclass(slots=True)
class Preview:
    rows: list[tuple[int, str, Payload]] = field(default_factory=list)  # when, on which topic, and what
    log: list[LogLine] = field(default_factory=list)


def preview(definition: Definition, others: Sequence[Definition] = (), count: int = ROWS) -> Preview:
    """Up to `count` rows, of each table if it has several. `others` may fire it."""
    found = Preview()
    start = time.time_ns() // SECOND * SECOND
    simulation = Simulation([definition, *others], start=start, patience=PATIENCE)
    try:
        for part in [definition.only(table.topic) for table in definition.config.tables] or [definition]:
            enough = len(found.rows) + count
            for step in simulation.steps(part, count):
                for batch in step_batches(part, step.outputs):
                    found.rows += zip(batch.received_each(), repeat(batch.topic), batch.payloads)
                if len(found.rows) >= enough:
                    del found.rows[enough:]
                    break
    except InputError as stopped:
        simulation.log.append((definition.key, LogLine(start, "ERROR", stopped.message)))
    found.log = [line for _, line in simulation.log]
    return found
