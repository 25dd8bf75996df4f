"""Suggest: tunes a draft on the stretches that were marked in the preview's chart."""

from typing import Any

import orjson
from django.http import QueryDict

from infrastructure.errors import InputError
from infrastructure.times import parse_time
from telemetry.expressions import Kind
from workbench.editor.preview import PreviewResult
from workbench.replay.wording import as_html
from workbench.tuning.output import cells, summary_lines
from workbench.tuning.scoring import Label
from workbench.tuning.space import Variations
from workbench.tuning.tuning import OutOfTimeError, Tuner

MAX_MARKS = 200
TRIES = 1500
SHOWN = 4
_TOO_MUCH = "There is more here than Suggest can search in time. Choose less, or use `tidegate tune`."


def marked_labels(form: QueryDict) -> list[Label]:
    starts, ends, devices = (form.getlist(f"mark-{part}") for part in ("start", "end", "device"))
    if not 0 < len(starts) == len(ends) == len(devices) <= MAX_MARKS:
        raise InputError(f"Drag over the stretches in which it should fire, up to {MAX_MARKS} of them.")
    spans = (sorted(map(parse_time, span)) for span in zip(starts, ends, strict=True))
    return [Label(start, end, device or None) for (start, end), device in zip(spans, devices, strict=True)]


def suggestions(
    outcome: PreviewResult, variations: Variations, labels: list[Label], seconds: float
) -> dict[str, Any]:
    """Only devices with a mark count, since nobody has said where the others should fire."""
    assert outcome.replay
    expressions = variations.rule.expressions
    if variations.rule.uses(Kind.FLEET) and not any(one.own_variables for one in expressions):
        labels = [label._replace(device=None) for label in labels]  # its events are those of no one device
    marked = {label.device for label in labels}
    try:
        tuner = Tuner(outcome.replay, variations, labels, None if None in marked else marked, seconds)
        tuning = tuner.run(TRIES, SHOWN)
    except OutOfTimeError:
        raise InputError(_TOO_MUCH) from None
    rows = [
        {name.replace(" ", "_"): text for name, text in cells(one).items()}
        | {"settings": "" if one is tuning.as_it_is else orjson.dumps(one.settings).decode()}
        for one in (*tuning.candidates, tuning.as_it_is)
    ]
    notes = [*tuning.notes, *filter(None, [outcome.cut_short])]
    return {"rows": rows, "summary": " ".join(summary_lines(tuning)), "notes": list(map(as_html, notes))}
