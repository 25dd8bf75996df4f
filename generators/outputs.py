"""For kinds that make their messages one at a time."""

from generators.contract import Output, Step
from telemetry.messages import Payload


def add_message(step: Step, topic: str, payload: Payload, due: int) -> None:
    """Only neighbours share an output, so that their order does not depend on where a step ends."""
    last = step.outputs[-1] if step.outputs else None
    if last is None or last.topic != topic:
        step.outputs.append(Output(topic, [payload], [due]))
    else:
        last.rows.append(payload)  # type: ignore[union-attr]
        last.due.append(due)  # type: ignore[arg-type]
