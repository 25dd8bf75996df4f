"""Deleting what the list of events selects: a page that shows it first, and a list that shows the progress."""

from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils.html import format_html

from data_collection.deleting import preview, request_deletion
from data_collection.models import Event, EventDeletion, EventType
from infrastructure.admin.display import code, moment_of
from infrastructure.admin.validated import ReadOnlyAdmin
from infrastructure.errors import InputError
from infrastructure.models.validated import read_id
from infrastructure.search import name_meant
from infrastructure.times import read_time, to_iso
from infrastructure.user_zone import parse_moment

_EVENT_TYPE = "event_type__id__exact"
_API_FILTERS = {
    **{name: name for name in ("device", "where", "trial", "since", "until", "acknowledged", "level")},
    **{f"{name}__exact": name for name in ("simulated", "late")},
    "trigger_key": "trigger",
    "is_open__exact": "open",
    _EVENT_TYPE: "event_type",
    "q": "search",
}
_NO_FILTERS = ("p", "o", "all", "_facets")


def delete_matching(request: HttpRequest) -> HttpResponse:
    """The query is that of the list of events."""
    if not _may_delete_events(request):
        raise PermissionDenied
    back = f"{reverse('admin:data_collection_event_changelist')}?{request.GET.urlencode()}"
    try:
        filters = _api_filters(request.GET)
        if (through := read_id(request.POST.get("through", ""))) is not None:
            request_deletion(filters, request.user, through)
            return redirect("admin:data_collection_eventdeletion_changelist")
        found = preview(filters)
    except InputError as mistake:
        messages.error(request, f"Nothing was deleted. {mistake.message}")
        return redirect(back)
    context = {"filters": filters, "preview": found, "triggers": found.by_trigger.items(), "back": back}
    context |= {**admin.site.each_context(request), "title": "Delete events", "opts": Event._meta}
    return TemplateResponse(request, "data_collection/delete_events.html", context)


def _api_filters(query: QueryDict) -> dict[str, str]:
    filters = {}
    for name, values in query.lists():
        if name in _NO_FILTERS or not any(values):
            continue
        if name not in _API_FILTERS or len(set(values)) > 1:
            raise InputError(f'Events cannot be deleted by this "{name[:100]}". Use the list\'s filters.')
        value = values[0]
        if name == _EVENT_TYPE:
            if (event_type := EventType.objects.filter(pk=read_id(value) or 0).first()) is None:
                raise InputError("There is no such event type.")
            value = event_type.name
        elif name in ("since", "until"):
            value = value if read_time(value) is not None else to_iso(parse_moment(value))
        elif name == "device":
            value = name_meant(value, Event.objects.all(), name)
        elif name.endswith("__exact"):
            value = {"1": "true", "0": "false"}.get(value, value)
        filters[_API_FILTERS[name]] = value
    return filters


def _may_delete_events(request: HttpRequest) -> bool:
    return request.user.has_perm("data_collection.delete_event")


@admin.register(EventDeletion)
class EventDeletionAdmin(ReadOnlyAdmin):
    list_display = [moment_of("requested_at", "requested"), "requested_by", "events", "progress", "state"]
    list_display_links = None
    ordering = ["-id"]
    actions = ["cancel"]
    list_after_template = "data_collection/deletion_progress.html"

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_view_permission(request, obj) or _may_delete_events(request)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_cancel_permission(self, request: HttpRequest) -> bool:
        return _may_delete_events(request)

    def events(self, deletion: EventDeletion) -> str:
        return code(", ".join(f"{name}: {value}" for name, value in deletion.filters.items()) or "all", 120)

    def progress(self, deletion: EventDeletion) -> str:
        words = f"{deletion.deleted:,} of {deletion.expected:,} deleted"
        if deletion.state != EventDeletion.State.RUNNING:
            return words
        bar = '<progress value="{}" max="{}" style="vertical-align: middle"></progress> {}'
        return format_html(bar, deletion.deleted, deletion.expected, words)

    @admin.action(description="Cancel. What is deleted stays so", permissions=["cancel"])
    def cancel(self, request: HttpRequest, deletions: Any) -> None:
        for deletion in deletions:
            deletion.cancel()
