"""A run as it is stored, and as it is read back."""

from collections import Counter
from dataclasses import asdict
from typing import Any

import zstandard
from django.utils import timezone

from data_collection.models import LogEvent, Trial
from infrastructure.bulk import insert_rows
from infrastructure.storable import storable_json, storable_text
from workbench.trials.models import FORMAT, evaluation_of
from workbench.verify.output import first_events
from workbench.verify.report import report_html, timeline_html
from workbench.verify.requirement import RequirementRule
from workbench.verify.results import Peak, Run, Verdict

MAX_EVENTS_KEPT = 100  # of each trigger. Counts and verdicts include all.
MAX_LOG_EVENTS = 10_000  # of each trigger, for the list of events
_PLAIN = ("name", "log", "rules", "error", "start", "end", "notes")


def columns_for(run: Run) -> dict[str, Any]:
    """Of an Evaluation."""
    summary = {name: getattr(run, name) for name in _PLAIN} | {
        "verdicts": list(map(asdict, run.verdicts)),
        "by_type": Counter(event.event_type for event in run.records.events()),
    }
    # With no requirement, a report would say that the run passed.
    page = report_html([run], run.name) if run.verdicts else timeline_html(run) if run.messages else ""
    return {
        "evaluated_at": timezone.now(),
        "format": FORMAT,
        "summary": storable_json(summary),
        "events": storable_json([event.as_json() for event in first_events(run, MAX_EVENTS_KEPT)[0]]),
        "report": zstandard.compress(page.encode()),
    }


def log_event_rows(trial: Trial, run: Run) -> list[tuple[Any, ...]]:
    return [
        (trial.pk, one.trigger, storable_text(one.event_type), one.level, one.device or "", one.fired)
        + (one.stays_open and one.end is None, storable_json(one.as_json()))
        for one in (first_events(run, MAX_LOG_EVENTS)[0] if trial.log else ())
    ]


def replace_log_events(trial: Trial, rows: list[tuple[Any, ...]]) -> None:
    trial.log_events.all().delete()
    columns = ("trial_id", "trigger", "event_type", "level", "device", "fired", "is_open", "record")
    insert_rows(LogEvent, columns, rows)


def stored_run(trial: Trial) -> Run | None:
    """With its verdicts, but no events or charts."""
    if (result := evaluation_of(trial).result) is None:
        return None
    verdicts = [
        Verdict(
            **one
            | {
                "requirement": RequirementRule(**one["requirement"]),
                "peaks": tuple(Peak(**peak) for peak in one["peaks"] if peak["value"] is not None),
            }
        )
        for one in result["verdicts"]
    ]
    return Run(verdicts=verdicts, **{name: result[name] for name in _PLAIN})


def verdict_of(run: Run | None) -> str | None:
    return run.verdict if run and run.verdicts else None
