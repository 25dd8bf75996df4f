"""The page that a message links to. Opening it changes nothing, since mail scanners open links too."""

from django.contrib import admin
from django.contrib.auth.decorators import permission_required
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from data_collection.event_feeds.order import committed_in_order
from data_collection.models import Event
from data_collection.models.events import EventQuerySet
from data_collection.notifications.events import counts_as_open
from data_collection.notifications.models import EventProgress
from infrastructure.models.validated import read_id

MAX_SHOWN = 20


@admin.site.admin_view
@permission_required("data_collection.view_event", raise_exception=True)
def acknowledge(request: HttpRequest, pk: int) -> HttpResponse:
    event = get_object_or_404(Event.objects.select_related("event_type"), pk=pk)
    others = _told_with(event, read_id(request.GET.get("to", "")))
    if request.method == "POST":
        if not request.user.has_perm("data_collection.change_event"):
            raise PermissionDenied
        Event.objects.filter(pk=pk).acknowledge(request.user)
        if through := read_id(request.POST.get("through", "")):  # and none that came after the page
            others.filter(id__lte=through).acknowledge(request.user)
        return redirect(request.get_full_path())
    others = committed_in_order(others)  # or `through` would take a lower id that is yet to appear
    shown, count = list(others.select_related("event_type").order_by("-id")[:MAX_SHOWN]), others.count()
    context = {
        "title": "Acknowledge",
        "event": event,
        "others": shown,
        "unshown": count - len(shown),
        "in_all": count + (not event.acknowledged_at),
    }
    return render(request, "notifications/acknowledge.html", admin.site.each_context(request) | context)


def _told_with(event: Event, notification_id: int | None) -> EventQuerySet:
    """The others of its group that the notification told of, and that still wait for an answer."""
    rows = EventProgress.objects.filter(notification_id=notification_id or 0)
    if (group := rows.filter(event_id=event.pk).values_list("group", flat=True).first()) is None:
        return Event.objects.none()
    told = rows.filter(group=group).exclude(told="").exclude(event_id=event.pk).values("event_id")
    return Event.objects.filter(counts_as_open(), id__in=told, acknowledged_at=None)
