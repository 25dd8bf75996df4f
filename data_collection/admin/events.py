from datetime import datetime
from typing import Any

from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.core.exceptions import BadRequest, PermissionDenied
from django.http import HttpRequest, HttpResponseBase
from django.template.loader import render_to_string
from django.urls import path, re_path, reverse
from django.utils.html import format_html
from unfold.decorators import action, display

from data_collection.admin.event_deletions import delete_matching
from data_collection.admin.event_types import LEVEL_COLOURS
from data_collection.admin.trial_filter import trial_filter
from data_collection.event_feeds.filters import search
from data_collection.event_feeds.live import follow
from data_collection.event_feeds.records import csv_file, json_lines_file
from data_collection.models import Event
from data_collection.models.event_types import Level
from infrastructure.admin.display import NOTHING, brief, link, moment, moment_of
from infrastructure.admin.links import device_url
from infrastructure.admin.lists import LongListAdmin, TypedFilter, exact_filter
from infrastructure.admin.validated import ValidatedAdmin, ValidatedForm
from infrastructure.errors import InputError
from infrastructure.storable import storable_text
from infrastructure.times import SECOND, format_duration, parse_time, to_datetime
from infrastructure.user_zone import TYPED, as_typed, local_time, parse_moment
from telemetry.models.devices import filter_where
from telemetry.where import Where

# Two people may have one event's page open. Neither's note is lost when the other saves.


def merged_note(stored: str, shown: str, typed: str) -> str:
    """`shown` is the note that the page was loaded with, and `typed` the one that it sent back."""
    shown, typed, now = (text.replace("\r\n", "\n").strip() for text in (shown, typed, stored))
    if typed in (shown, now):
        return stored
    if now == shown:
        return typed
    # One who only added to the note has that put around the other's version.
    added, other = (now, typed) if shown in now and shown not in typed else (typed, now)
    if shown in added:
        before, _, after = added.partition(shown) if shown else ("", "", added)
    else:  # both rewrote it
        known = {*shown.splitlines(), *now.splitlines()}
        before, after = "", "\n".join(line for line in typed.splitlines() if line not in known)
    before, after = (
        "" if f"\n{part.strip()}\n" in f"\n{other}\n" else part.strip() for part in (before, after)
    )
    return "\n\n".join(filter(None, [before, other, after]))


# The filters beside the list of events. None of them counts or reads the events to offer its choices.


class LevelFilter(admin.SimpleListFilter):
    title = parameter_name = "level"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return Level.choices

    def queryset(self, request: HttpRequest, events: Any) -> Any:
        return events.of_level(self.value()) if self.value() in Level.values else events


class AcknowledgedFilter(admin.SimpleListFilter):
    title = parameter_name = "acknowledged"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return [("true", "Yes"), ("false", "No")]

    def queryset(self, request: HttpRequest, events: Any) -> Any:
        return events.filter(acknowledged_at__isnull=self.value() == "false") if self.value() else events


class TriggerFilter(TypedFilter):
    title = "trigger key"
    parameter_name = "trigger_key"

    def choose(self, events: Any, text: str) -> Any:
        return events.of_trigger(storable_text(text.strip()))


class WhereFilter(TypedFilter):
    title = "where (as site:north)"
    parameter_name = "where"

    def choose(self, events: Any, text: str) -> Any:
        return filter_where(events, Where.parse(text))


class DuringFilter(admin.SimpleListFilter):
    """Set by the link under a timeline, to its start and end."""

    title = "time: going on"
    parameter_name = "during"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return [(self.value(), " to ".join(map(local_time, self._ends())))] if self.value() else []

    def queryset(self, request: HttpRequest, events: Any) -> Any:
        return events.during(*self._ends())

    def _ends(self) -> list[datetime]:
        try:
            return [to_datetime(parse_time(text)) for text in (self.value() or "").partition("/")[::2]]
        except InputError:
            raise IncorrectLookupParameters from None


class SinceFilter(TypedFilter):
    title = "time: from (as 2026-01-05 10:00)"
    parameter_name = "since"
    method = "fired_since"

    def choices(self, changelist: Any) -> Any:
        name = TYPED + self.parameter_name
        yield {"form": self.form_class(name, f"By {self.title}", data={name: as_typed(self.value() or "")})}

    def choose(self, events: Any, text: str) -> Any:
        return getattr(events, self.method)(to_datetime(parse_moment(text)))


class UntilFilter(SinceFilter):
    title = "time: until"
    parameter_name = "until"
    method = "fired_before"


_fired = moment_of("fired_datetime", "fired")
_BY_HAND = ["event_type", "device", "start_datetime", "fired_datetime", "end_datetime", "is_open", "metadata"]
_FROM_TRIGGER = [
    *("event_type", "device", "state", moment_of("start_datetime", "start"), _fired),
    *(moment_of("end_datetime", "end"), moment_of("received_datetime", "arrived")),
    *("end_reason", "late", "rule", "values", "metadata", "origin"),
]


class EventForm(ValidatedForm):
    merges_itself = ["note"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if note := self.fields.get("note"):
            note.show_hidden_initial = True

    def clean_note(self) -> str:
        stored = self.instance.note
        # One that is added anew, after it was deleted, has only what this form holds.
        shown = self.data.get("initial-note", stored) if self.instance.pk else stored
        return merged_note(stored, shown, self.cleaned_data["note"])


@admin.register(Event)
class EventAdmin(LongListAdmin, ValidatedAdmin):
    form = EventForm
    list_display = [_fired, "what", "level", "its_device", "state", "some_values", "remarks"]
    list_display_links = None
    list_filter = [
        TriggerFilter,
        exact_filter("device", "device"),
        WhereFilter,
        DuringFilter,
        SinceFilter,
        UntilFilter,
        trial_filter("fired_datetime"),
        "is_open",
        AcknowledgedFilter,
        LevelFilter,
        "event_type",
        "simulated",
        "late",
    ]
    list_select_related = ["event_type"]
    list_before_template = "data_collection/event_list_tools.html"
    search_fields = ["device"]  # any field, to have the box: see `search`
    search_help_text = "Device, trigger, type, note, value or #id"
    autocomplete_fields = ["event_type"]
    actions = ["acknowledge"]
    actions_submit_line = ["acknowledge_on_save"]

    def get_urls(self) -> Any:
        guarded = self.admin_site.admin_view
        return [
            re_path(r"^export\.(csv|jsonl)$", guarded(self.export), name="data_collection_event_export"),
            path("live/", guarded(self.live), name="data_collection_event_live"),
            path("delete/", guarded(delete_matching), name="data_collection_event_delete_matching"),
            *super().get_urls(),
        ]

    def export(self, request: HttpRequest, extension: str) -> HttpResponseBase:
        return (csv_file if extension == "csv" else json_lines_file)(self._list_for(request).queryset)

    def live(self, request: HttpRequest) -> HttpResponseBase:
        listed = self._list_for(request)
        return follow(request, lambda: listed.get_queryset(request), notices_only=True)

    def _list_for(self, request: HttpRequest) -> Any:
        if not self.has_view_permission(request):
            raise PermissionDenied
        try:
            return self.get_changelist_instance(request)
        except IncorrectLookupParameters:
            raise BadRequest("The list of events has no such filter.") from None

    def search(self, rows: Any, text: str) -> Any:
        return search(rows, text)

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        return [
            (None, {"fields": _FROM_TRIGGER if obj and obj.trigger_key else _BY_HAND}),
            ("Follow-up", {"fields": ["acknowledged", "note", "explanation"] if obj else ["note"]}),
        ]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        """What a trigger recorded is evidence, so only an event that was entered by hand can be edited."""
        return [*(_FROM_TRIGGER if obj and obj.trigger_key else ()), "acknowledged", "explanation"]

    @admin.display(description="Event")
    def what(self, event: Event) -> str:
        return link(reverse("explain-event", args=[event.pk]), event.event_type)

    @display(label=LEVEL_COLOURS)
    def level(self, event: Event) -> str:
        return event.level

    @admin.display(description="Device")
    def its_device(self, event: Event) -> str:
        return link(device_url(event.device), event.device) if event.device else NOTHING

    def state(self, event: Event) -> str:
        if event.is_open:
            return render_to_string("unfold/helpers/label.html", {"text": "open", "type": "danger"})
        if event.retracted:
            return "retracted"
        if not event.end_datetime:
            return "instant"
        seconds = (event.end_datetime - event.start_datetime).total_seconds()
        return f"lasted {format_duration(max(0, round(seconds)) * SECOND)}"

    @admin.display(description="Values")
    def some_values(self, event: Event) -> str:
        return brief(event.values, 60)

    def remarks(self, event: Event) -> str:
        marks = {
            "late": event.late,
            "simulated": event.simulated,
            "acknowledged": event.acknowledged_at,
            "has a note": event.note,
        }
        return ", ".join(mark for mark, applies in marks.items() if applies)

    @admin.display(description="Trigger")
    def rule(self, event: Event) -> str:
        trigger = f"{event.trigger_key} (deleted)"
        if event.trigger:
            trigger = link(
                reverse("admin:data_collection_trigger_change", args=[event.trigger_id]), event.trigger_key
            )
        kept = event.fired_by().first()
        if not kept:
            return trigger
        url = reverse("admin:data_collection_triggerversion_change", args=[kept.pk])
        return format_html("{}, {}", trigger, link(url, f"version {kept.version}"))

    def origin(self, event: Event) -> str:
        if not event.origin_generator:
            return "A real device"
        words = f"{'Simulated' if event.simulated else 'Sent'} by {event.origin_generator}"
        if not event.origin_run:
            return words
        words += f", version {event.origin_version}, run {event.origin_run}"
        return link(reverse("admin:generators_run_change", args=[event.origin_run]), words)

    def acknowledged(self, event: Event) -> str:
        if not event.acknowledged_at:
            return NOTHING
        return format_html("{}, by {}", moment(event.acknowledged_at), event.acknowledged_by)

    def explanation(self, event: Event) -> str:
        return link(reverse("explain-event", args=[event.pk]), "The event's page")

    @admin.action(description="Acknowledge selected events", permissions=["change"])
    def acknowledge(self, request: HttpRequest, events: Any) -> None:
        self.message_user(request, f"Acknowledged: {events.acknowledge(request.user)}.")

    @action(description="Acknowledge and save", permissions=["change"])
    def acknowledge_on_save(self, request: HttpRequest, event: Event) -> None:
        Event.objects.filter(pk=event.pk).acknowledge(request.user)
