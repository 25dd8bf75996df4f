"""A replayed stretch as a chart: the variables, each part of the condition, and the episodes."""

from collections.abc import Iterator
from itertools import groupby, islice

from django.db.models import Q, QuerySet
from django.urls import reverse

from data_collection.models import Event
from infrastructure.admin.links import page_url
from infrastructure.times import from_datetime, to_datetime, to_iso
from workbench.charts import Chart, Lane, Marker, Panel, Shade, Signal
from workbench.explain.parts import truth
from workbench.explain.replaying import Trace
from workbench.explain.waits import Wait, waits_in
from workbench.pages.period import Period
from workbench.replay import wording
from workbench.replay.readings import height_of

MAX_PARTS = 6
MAX_EVENTS = 500
_STATES = {True: True, False: False, None: "unknown"}


def chart_of(trace: Trace, recorded: QuerySet[Event], period: Period, at: int, mark: str) -> Chart:
    """The period lies within the trace's stretch. Only its points are thinned, so a shorter one has finer."""
    panels = trace.readings.panels(trace.device, trace.attributes, period.start, period.end)
    events = _recorded(recorded, period.start, period.end)
    on_record = {to_datetime(shade.start) for shade in events}
    replayed = [
        Shade(one.fired, one.end, f"fires at {wording.moment(one.fired)} in the replay", "info")
        for one in trace.run.firings
        if one.device == trace.device and to_datetime(one.fired) not in on_record
        if one.fired <= period.end and (one.end is None or one.end >= period.start)
    ]
    outages = [Shade(one.start, one.end, "Tidegate could not receive", "muted") for one in trace.outages]
    waits = [_wait_shade(wait, bool(trace.rule.match)) for wait in waits_in(trace)]
    lanes = [Lane("Waits", waits), Lane("Events", events), Lane("In the replay only", replayed)]
    return Chart(
        [*panels, Panel(list(_part_signals(trace, period)))],
        period.start,
        period.end,
        shades=[*_waits(trace), *outages, *(Shade(one.start, one.end, one.label) for one in events)],
        markers=[Marker(at, mark, "info")],
        lanes=[lane for lane in lanes if lane.shades],
        height=height_of(panels),
    )


def charts_url(trace: Trace, period: Period) -> str:
    """The same fields and time on the Charts page, where others can join them."""
    fields = {f"chart{number}": ref for number, ref in enumerate(trace.readings.sources.values(), 1)}
    ends = {"from": to_iso(period.start), "to": to_iso(period.end)}
    return page_url("charts-page", **fields, device=trace.device, **ends) if fields else ""


def _recorded(events: QuerySet[Event], start: int, end: int) -> list[Shade]:
    since = to_datetime(start)
    reaching = Q(fired_datetime__gte=since) | Q(end_datetime__gte=since) | Q(is_open=True)
    shades = []
    for event in events.filter(reaching, fired_datetime__lte=to_datetime(end))[:MAX_EVENTS]:
        fired = from_datetime(event.fired_datetime)
        ended = None if event.is_open else from_datetime(event.end_datetime or event.fired_datetime)
        label = f"event {event.pk}, fired {wording.moment(fired)}"
        shades.append(Shade(fired, ended, label, url=reverse("explain-event", args=[event.pk])))
    return shades


def _wait_shade(wait: Wait, is_named: bool) -> Shade:
    outcome = "waiting" if wait.end is None else "unanswered" if wait.expired else "answered"
    return Shade(
        wait.start,
        wait.end,
        f"{wait.name}: {outcome}" if is_named else outcome,
        "good" if outcome == "answered" else "warn",
    )


def _waits(trace: Trace) -> Iterator[Shade]:
    """From when the condition turned true until it fired or gave up."""
    runs = [(waiting, next(steps)) for waiting, steps in groupby(trace.steps, lambda step: step.is_waiting)]
    for place, (waiting, first) in enumerate(runs):
        if waiting and first.since is not None and not first.rule.silence:
            ended = runs[place + 1][1].time if place + 1 < len(runs) else None
            yield Shade(first.since, ended, "true, and waiting to fire", "warn")


def _part_signals(trace: Trace, period: Period) -> Iterator[Signal]:
    rule = trace.rule
    if rule.silence:
        return
    parts = [
        (prefix, part)
        for prefix, one in (("", rule.condition), ("clear: ", rule.clear))
        if one
        for part in one.parts()
    ]
    for prefix, part in islice(parts, MAX_PARTS):
        if part.text not in rule.variables:  # a bare variable has a strip already
            points = (
                (step.time, _STATES[truth(part.truth(step.values))])
                for step in trace.steps
                if max(trace.full_at, period.start) <= step.time <= period.end
            )
            yield Signal(prefix + part.text, points)
