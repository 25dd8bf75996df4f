"""The weekly look, as a page and as CSV. Its other files load Polars, so they are imported where they are used."""

import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from data_collection.models import Trigger
from infrastructure.errors import InputError
from infrastructure.spreadsheet import csv_lines
from infrastructure.storable import storable_text
from infrastructure.times import DAY, from_datetime, to_iso
from telemetry.where import Where
from workbench.admin_pages import admin_page, render_page
from workbench.pages.period import Period, period_of
from workbench.replay.budget import BusyError, replay_budget

if TYPE_CHECKING:
    from workbench.weekly.figures import Figures
    from workbench.weekly.flapping import Advice

MAX_ROWS = 25  # of each table on the page
CSV_COLUMNS = (
    *("by", "name", "from", "to", "events", "acknowledged"),
    *(
        "median_seconds_to_acknowledge",
        "longest_seconds_to_acknowledge",
        "seconds_open",
        "median_seconds_open",
    ),
    *("availability", "repeats", "backtest_events", "remedy", "events_with_remedy", "note"),
)

_looks = admin_page("access.read_data", "data_collection.view_event", "telemetry.view_device")


def _period(request: HttpRequest) -> Period:
    return period_of(request.GET, (), 7 * DAY)


def _figures(request: HttpRequest, period: Period) -> "Figures":
    from workbench.weekly.figures import work_out

    if period.mistake:
        raise InputError(period.mistake)
    where, attribute = (storable_text(request.GET.get(name, "")).strip() for name in ("where", "by"))
    simulated = {"true": True, "false": False}.get(request.GET.get("simulated", ""))
    return work_out(period.start, period.end, Where.parse(where), attribute, simulated)


@_looks
def weekly_page(request: HttpRequest) -> HttpResponse:
    period, today = _period(request), timezone.localdate()
    monday = datetime.combine(today - timedelta(today.weekday()), datetime.min.time())
    last_week = [to_iso(from_datetime(timezone.make_aware(day))) for day in (monday - timedelta(7), monday)]
    context: dict[str, Any] = {"period": period, "last_week": last_week, "most": MAX_ROWS}
    try:
        context["figures"] = figures = _figures(request, period)
    except InputError as mistake:
        context["mistake"] = mistake.message
    else:
        missed = [row for row in figures.devices if row.availability is not None and row.availability < 1]
        context["least_available"] = sorted(missed, key=lambda row: row.availability or 0)
        context["devices"] = [row for row in figures.devices if row.events or row.time_open]
        ids = dict(Trigger.objects.values_list("key", "pk"))
        context["flapping"] = [(one, ids.get(one.trigger)) for one in figures.flapping[:MAX_ROWS]]
        context["narrowing"] = figures.where, figures.attribute
        context["span"] = to_iso(period.start), to_iso(period.end)
    return render_page(request, "weekly/page.html", "Weekly look", **context)


@_looks
def advice_part(request: HttpRequest) -> HttpResponse:
    """For one trigger. The page asks for each in turn, so that it need not wait for backtests."""
    from workbench.weekly.flapping import Advice, advise

    period = _period(request)
    try:
        found = [
            one for one in _figures(request, period).flapping if one.trigger == request.GET.get("trigger")
        ]
        with replay_budget() as budget:
            advice = (
                advise(found[0], period.end, budget) if found else Advice("It does not flap in this period.")
            )
    except (InputError, BusyError) as refusal:
        advice = Advice(refusal.message)
    return render(request, "weekly/advice.html", {"advice": advice})


@_looks
def weekly_csv(request: HttpRequest) -> HttpResponse:
    from workbench.weekly.flapping import advise

    period = _period(request)
    try:
        figures = _figures(request, period)
        with replay_budget() as budget:
            advice = [advise(one, period.end, budget) for one in figures.flapping]
    except (InputError, BusyError) as refusal:
        status = 503 if isinstance(refusal, BusyError) else 400
        return HttpResponse(refusal.message, "text/plain; charset=utf-8", status)
    span = to_iso(period.start), to_iso(min(period.end, time.time_ns()))
    text = csv_lines([CSV_COLUMNS, *_csv_rows(figures, advice, span)])
    headers = {"Content-Disposition": f'attachment; filename="weekly-{span[0][:10]}.csv"'}
    return HttpResponse(f"\ufeff{text}", "text/csv; charset=utf-8", headers=headers)


def _csv_rows(figures: "Figures", advice: list["Advice"], span: tuple[str, str]) -> Iterator[list[Any]]:
    tables = [("all", [figures.total]), ("trigger", figures.triggers), ("device", figures.devices)]
    note = "simulated" * figures.is_simulated
    for by, rows in [*tables, (f"attribute {figures.attribute}", figures.groups)]:
        for row in rows:
            lengths = row.median_to_acknowledge, row.longest_to_acknowledge, row.time_open, row.median_open
            seconds = [None if length is None else round(length, 3) for length in lengths]
            share = None if row.availability is None else round(row.availability, 6)
            yield [by, row.name, *span, row.events, row.acknowledged, *seconds, share, *[None] * 4, note]
    for flapping, one in zip(figures.flapping, advice, strict=True):
        start = ["flapping", flapping.trigger, *span, flapping.events, *[None] * 6, flapping.repeats]
        devices = ", ".join(filter(None, one.devices)) or "all"
        tested = f"Backtested on {devices}, {to_iso(one.start)} to {to_iso(one.end)}."
        note = f"{one.note} {tested * bool(one.devices)}".strip()
        start.append(one.events if one.devices else None)
        yield from ([*start, str(remedy), remedy.events, note] for remedy in one.remedies)
        if not one.remedies:
            yield [*start, None, None, note]
