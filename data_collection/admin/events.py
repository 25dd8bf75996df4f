from typing import Any
from urllib.parse import urlencode

from django.contrib import admin
from django.http import HttpRequest
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.html import format_html
from unfold.decorators import action, display

from data_collection.admin.event_types import LEVEL_COLOURS
from data_collection.models import Event, TriggerVersion
from data_collection.models.event_types import Level
from telemetry.admin.display import NOTHING, brief, link, moment, moment_of
from telemetry.admin.long_lists import LongListAdmin, exact_filter
from telemetry.admin.validated import ValidatedAdmin
from telemetry.times import SECOND, format_duration

_fired = moment_of("fired_datetime", "fired")
_BY_HAND = ["event_type", "device", "start_datetime", "fired_datetime", "end_datetime", "is_open", "metadata"]
_FROM_TRIGGER = [
    *("event_type", "device", "state", moment_of("start_datetime", "start"), _fired),
    *(moment_of("end_datetime", "end"), moment_of("received_datetime", "arrived")),
    *("rule", "values", "metadata", "origin"),
]


class LevelFilter(admin.SimpleListFilter):
    title = parameter_name = "level"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return Level.choices

    def queryset(self, request: HttpRequest, events: Any) -> Any:
        return events.of_level(self.value()) if self.value() in Level.values else events


@admin.register(Event)
class EventAdmin(LongListAdmin, ValidatedAdmin):
    list_display = [_fired, "event_type", "level", "device", "state", "some_values", "remarks"]
    list_filter = [
        exact_filter("trigger_key", "trigger key"),
        exact_filter("device", "device"),
        "is_open",
        LevelFilter,
        "event_type",
        "simulated",
    ]
    list_select_related = ["event_type"]
    autocomplete_fields = ["event_type"]
    actions = ["acknowledge"]
    actions_submit_line = ["acknowledge_on_save"]

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        return [
            (None, {"fields": _FROM_TRIGGER if obj and obj.trigger_key else _BY_HAND}),
            ("Follow-up", {"fields": ["acknowledged", "note", "notifications"] if obj else ["note"]}),
        ]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        """What a trigger recorded is evidence, so only an event that was entered by hand can be edited."""
        return [*(_FROM_TRIGGER if obj and obj.trigger_key else ()), "acknowledged", "notifications"]

    @display(label=LEVEL_COLOURS)
    def level(self, event: Event) -> str:
        return event.event_type.level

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
            "simulated": event.simulated,
            "acknowledged": event.acknowledged_at,
            "has a note": event.note,
        }
        return ", ".join(mark for mark, applies in marks.items() if applies)

    @admin.display(description="Trigger")
    def rule(self, event: Event) -> str:
        trigger = f"{event.trigger_key} (deleted)"
        if event.trigger_id:
            trigger = link(
                reverse("admin:data_collection_trigger_change", args=[event.trigger_id]), event.trigger_key
            )
        kept = TriggerVersion.objects.filter(
            trigger_key=event.trigger_key, version=event.rule_version or 0
        ).first()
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
        return format_html("{} UTC, by {}", moment(event.acknowledged_at), event.acknowledged_by)

    def notifications(self, event: Event) -> str:
        query = urlencode({"trigger": event.trigger_id or "", "device": event.device})
        return link(f"{reverse('admin:notifications_mute_add')}?{query}", "Mute more like this")

    @admin.action(description="Acknowledge selected events", permissions=["change"])
    def acknowledge(self, request: HttpRequest, events: Any) -> None:
        self.message_user(request, f"Acknowledged: {events.acknowledge(request.user)}.")

    @action(description="Acknowledge and save", permissions=["change"])
    def acknowledge_on_save(self, request: HttpRequest, event: Event) -> None:
        Event.objects.filter(pk=event.pk).acknowledge(request.user)
