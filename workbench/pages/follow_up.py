"""Acknowledging an event, and writing a note on it."""

from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST

from data_collection.admin.events import merged_note
from data_collection.models import Event
from workbench.admin_pages import admin_page


@admin_page("data_collection.change_event")
@require_POST
def follow_up(request: HttpRequest, pk: int) -> HttpResponse:
    if _save(request, pk):
        url = reverse("explain-event", args=[pk])
    elif request.POST.get("note") and request.user.has_perm("data_collection.add_event"):
        # The post goes on to the event's own form, which comes back as any does whose row was deleted.
        return redirect("admin:data_collection_event_change", pk, preserve_request=True)
    else:
        messages.error(request, f"Event {pk} was deleted meanwhile.{_unsaved(request)}")
        url = reverse("admin:data_collection_event_changelist")
    back = request.POST.get("next", "")
    return redirect(back if back.startswith("/") and url_has_allowed_host_and_scheme(back, None) else url)


@transaction.atomic
def _save(request: HttpRequest, pk: int) -> bool:
    """False if the event is gone."""
    if not (event := Event.objects.select_for_update().filter(pk=pk).first()):
        return False
    shown = request.POST.get("initial-note", event.note)
    note = merged_note(event.note, shown, request.POST.get("note", shown))
    if note != event.note:
        event.note = note
        try:
            event.save()
        except ValidationError as refusal:
            messages.error(request, " ".join(refusal.messages) + _unsaved(request))
        else:
            admin.site.get_model_admin(Event).log_change(request, event, [{"changed": {"fields": ["Note"]}}])
            messages.success(request, "The note is saved.")
    if "acknowledge" in request.POST:
        Event.objects.filter(pk=pk).acknowledge(request.user)
    return True


def _unsaved(request: HttpRequest) -> str:
    return f" Your note was not saved: {note}" if (note := request.POST.get("note")) else ""
