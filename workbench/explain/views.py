import json
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.utils.http import content_disposition_header, urlencode
from django.views.decorators.http import require_safe

from data_collection.models import Event, Trigger
from infrastructure.admin.saving import Stamp, answer_before_save
from infrastructure.errors import InputError
from infrastructure.outbox.models import Delivery
from infrastructure.times import from_datetime, to_datetime, to_iso
from infrastructure.value_text import value_text
from workbench.admin_pages import admin_page, render_page
from workbench.explain import event_page
from workbench.explain.answer import Answer, explain
from workbench.explain.circumstances import devices_of
from workbench.explain.conditions import step_at
from workbench.explain.findings import Reason
from workbench.explain.replaying import Trace
from workbench.explain.rule_test import rule_test_of
from workbench.explain.stretch import chart_context
from workbench.explain.versions import version_that_fired
from workbench.replay import wording
from workbench.replay.budget import BusyError, replay_budget

MAX_LISTED = 1000
MAX_DELIVERIES = 50
SEEING = ("data_collection.view_trigger", "data_collection.view_event", "access.read_data")
_TIMES = ("start_datetime", "fired_datetime", "end_datetime")
_GOOD = (Reason.FIRED, Reason.ALREADY_OPEN)


@admin_page(*SEEING)
@require_safe
def why_not(request: HttpRequest) -> HttpResponse:
    asked = {name: request.GET.get(name, "") for name in ("trigger", "device", "at")}
    context: dict[str, Any] = {
        "asked": asked,
        "keys": Trigger.objects.values_list("key", flat=True)[:MAX_LISTED],
    }
    try:
        if asked["trigger"]:
            context["devices"] = _devices(asked["trigger"])
            with replay_budget() as budget:
                answer = explain(asked["trigger"], asked["device"], asked["at"], budget)
                context |= _answer_context(answer)
                if trace := answer.trace:
                    if "test" in request.GET:
                        return _download(trace)
                    recorded = Event.objects.filter(trigger=answer.trigger, device=answer.device or "")
                    context |= chart_context(trace, request.GET, recorded, "the moment asked about", budget)
    except InputError as mistake:
        is_a_prompt = mistake.path == ("device",) and not asked["device"]
        context |= {"mistake": wording.as_html(mistake.message), "is_a_prompt": is_a_prompt}
    except BusyError as busy:
        context |= {"mistake": busy.message, "busy": True}
    if request.GET.get("part") == "chart":
        return render(request, "explain/why_not_chart.html", context)
    return render_page(request, "explain/why_not.html", "Why didn't it fire?", **context)


def _devices(key: str) -> list[str]:
    trigger = Trigger.with_parts().filter(key=key).first() if key.isprintable() else None
    return devices_of(trigger.to_rule(), MAX_LISTED) if trigger and not trigger.mistake() else []


def _answer_context(answer: Answer) -> dict[str, Any]:
    first, *others = answer.findings
    context = {
        "answer": answer,
        "first": first,
        "others": others,
        "tone": "good" if first.reason in _GOOD else "warn",
        "at": wording.moment(answer.at),
        "query": urlencode(
            {"trigger": answer.trigger.key, "device": answer.device or "", "at": to_iso(answer.at)}
        ),
    }
    if trace := answer.trace:
        step = step_at(trace)
        context |= {
            "parts": answer.parts,
            "evaluated": step and wording.moment(step.time, answer.at),
            "words": wording.as_html(wording.rule_in_words(trace.rule)),
        }
    return context


def _download(trace: Trace) -> HttpResponse:
    name = f"test_{trace.rule.key}_{to_datetime(trace.place.at):%Y%m%d_%H%M%S}.yaml"
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return HttpResponse(rule_test_of(trace), content_type="application/yaml; charset=utf-8", headers=headers)


@admin_page("data_collection.view_event")
@require_safe
def show_event(request: HttpRequest, pk: int) -> HttpResponse:
    if answer := answer_before_save(request, request.user.has_perm("data_collection.change_event")):
        return answer
    event = get_object_or_404(Event.objects.select_related("event_type", "trigger"), pk=pk)
    version = version_that_fired(event) if request.user.has_perms(SEEING) else None
    deliveries = Delivery.with_problems().filter(event_id=pk).order_by("id")[:MAX_DELIVERIES]
    start, end = from_datetime(event.start_datetime), event.end_datetime and from_datetime(event.end_datetime)
    return render_page(
        request,
        "explain/event.html",
        str(event),
        opts=Event._meta,
        original=event,
        event=event,
        lasted=end and wording.length(end - start),
        version=version,
        kept=event.fired_by().first(),
        words=version and wording.as_html(wording.rule_in_words(version.rule)),
        parts=version and event_page.parts_when_fired(event, version, None),
        variables=[
            (name, version and version.rule.variables.get(name), value_text(value))
            for name, value in event.values.items()
        ],
        metadata=event.metadata and json.dumps(event.metadata, indent=2, ensure_ascii=False),
        deliveries=deliveries if request.user.has_perm("outbox.view_delivery") else None,
        why_not=_why_not_url(event),
        stamp=Stamp.of({}),
        times={name: time for name in _TIMES if (time := getattr(event, name))},
    )


@admin_page(*SEEING)
@require_safe
def replay_event(request: HttpRequest, pk: int) -> HttpResponse:
    """The part of the event's page that needs a replay, and so is fetched after the rest, and on each zoom."""
    event = get_object_or_404(Event.objects.select_related("trigger"), pk=pk)
    version = version_that_fired(event)
    if version is None:
        raise Http404
    context: dict[str, Any] = {"event": event, "why_not": _why_not_url(event)}
    try:
        with replay_budget() as budget:
            trace = event_page.trace_of(event, version, budget)
            if "test" in request.GET:
                return _download(trace)
            context |= {
                "parts": event_page.parts_when_fired(event, version, trace),
                "ended": event_page.why_it_ended(event, trace),
                "stopped_by": trace.stopped_by,
            }
            if trace.messages:
                context |= chart_context(trace, request.GET, event_page.events_like(event), "fired", budget)
    except (BusyError, InputError) as refusal:
        if "test" in request.GET:
            return render_page(
                request, "explain/no_test.html", "No rule test", mistake=wording.as_html(refusal.message)
            )
        context |= {"busy": True, "parts": event_page.parts_when_fired(event, version, None)}
    return render(request, "explain/event_replay.html", context)


def _why_not_url(event: Event) -> str:
    if event.trigger is None:
        return ""
    return f"{reverse('explain')}?{urlencode({'trigger': event.trigger.key, 'device': event.device})}"
