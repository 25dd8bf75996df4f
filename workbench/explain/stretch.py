"""The chart of an event or an explanation, for the time that it was zoomed or panned to."""

import time
from dataclasses import replace
from typing import Any

from django.db.models import QuerySet
from django.http import QueryDict

from data_collection.models import Event
from workbench.explain.charting import chart_of, charts_url
from workbench.explain.replaying import Replayer, Trace
from workbench.pages.period import Period, period_of
from workbench.replay.budget import Budget


def chart_context(
    trace: Trace, query: QueryDict, recorded: QuerySet[Event], mark: str, budget: Budget
) -> dict[str, Any]:
    """For explain/chart.html. `trace` is the page's own, and `mark` names its moment."""
    place = trace.place
    period = usual = Period(place.start, place.end)
    if query.get("from") or query.get("to"):
        asked = period_of(query, (), place.end - place.start)
        period = replace(usual, mistake=asked.mistake) if asked.mistake else asked
    if period.start < place.start or period.end > place.end:
        trace = _trace_over(period, trace, recorded, budget)
    return {
        "chart": str(chart_of(trace, recorded, period, place.at, mark)),
        "charts_url": charts_url(trace, period),
        "period": period,
        "is_moved": (period.start, period.end) != (usual.start, usual.end),
        "stopped_by": trace.stopped_by,
    }


def _trace_over(period: Period, own: Trace, recorded: QuerySet[Event], budget: Budget) -> Trace:
    """By the rule that the page shows, whichever was in force then. Attributes and zones are of that time."""
    always = own.version.as_if_always()
    replayer = Replayer(own.run.key, [always], own.device, own.place.arrival, time.time_ns(), budget)
    return replayer.trace(replayer.place_over(period.start, period.end, always.rule), [always], recorded)
