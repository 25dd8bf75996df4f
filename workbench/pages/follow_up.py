"""Acknowledging an event, and writing a note on it."""

from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST

from data_collection.admin.events import merged_note
from data_collection.models import Event
from workbench.admin_pages import admin_page


@admin_page("data_collection.change_event")
@require_POST
@transaction.atomic
def follow_up(request: HttpRequest, pk: int) -> HttpResponse:
    event = get_object_or_404(Event.objects.select_for_update(), pk=pk)
    shown = request.POST.get("initial-note", event.note)
    note = merged_note(event.note, shown, request.POST.get("note", shown))
    if note != event.note:
        event.note = note
        try:
            event.save()
        except ValidationError as refusal:
            messages.error(request, " ".join(refusal.messages))
        else:
            admin.site.get_model_admin(Event).log_change(request, event, [{"changed": {"fields": ["Note"]}}])
            messages.success(request, "The note is saved.")
    if "acknowledge" in request.POST:
        Event.objects.filter(pk=pk).acknowledge(request.user)
    back = request.POST.get("next", "")
    is_ours = back.startswith("/") and url_has_allowed_host_and_scheme(back, None)
    return redirect(back) if is_ours else redirect("explain-event", pk)
