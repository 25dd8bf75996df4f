from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest
from unfold.decorators import display

from data_collection.models import Event, Trigger
from data_collection.trigger_rule import DURATIONS
from infrastructure.admin.display import code, link_to_list
from infrastructure.admin.validated import ValidatedAdmin

_HEALTH_COLOURS = {"running": "success", "had errors": "warning", "invalid": "danger"}


@admin.register(Trigger)
class TriggerAdmin(ValidatedAdmin):
    """The list. Adding and changing are the workbench's editor, which answers at this admin's addresses."""

    list_display = ["key", "rule", "event_type", "health", "events", "error_count"]
    list_filter = ["is_active", "event_type__level"]
    list_select_related = ["event_type"]
    search_fields = ["key", "name", "condition", "clear", "expect"]
    keeps_fresh = True
    actions = ["switch_on", "switch_off", "reset_counts"]

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        count = (
            0 if request.POST.get("post") else Event.objects.filter(trigger__in=objs, is_open=True).count()
        )
        if count:
            ending = f"{count:,} open event{'s' * (count > 1)} will end. All events are kept."
            self.message_user(request, ending, messages.WARNING)
        return super().get_deleted_objects(objs, request)

    def rule(self, trigger: Trigger) -> str:
        shown = ("clear", "expect", "count", *DURATIONS, "per")
        settings = [f"{name} {value}" for name in shown if (value := getattr(trigger, name))]
        return code(" · ".join(filter(None, [trigger.condition, *settings])), 120)

    @display(label=_HEALTH_COLOURS)
    def health(self, trigger: Trigger) -> str:
        if not trigger.is_active:
            return "off"
        return "invalid" if trigger.load_error else "had errors" if trigger.error_count else "running"

    @admin.display(description="Times fired", ordering="fired_count")
    def events(self, trigger: Trigger) -> str:
        return link_to_list("data_collection_event", f"{trigger.fired_count:,}", trigger_key=trigger.key)

    @admin.action(description="Switch on", permissions=["change"])
    def switch_on(self, request: HttpRequest, triggers: QuerySet[Trigger]) -> None:
        self.message_user(request, f"Switched on: {triggers.update(is_active=True)}.")

    @admin.action(description="Switch off, and end their open events", permissions=["change"])
    def switch_off(self, request: HttpRequest, triggers: QuerySet[Trigger]) -> None:
        self.message_user(request, f"Switched off: {triggers.update(is_active=False)}.")

    @admin.action(description="Forget errors and unknown results", permissions=["change"])
    def reset_counts(self, request: HttpRequest, triggers: QuerySet[Trigger]) -> None:
        triggers.update(
            error_count=0,
            unknown_count=0,
            unknown_event_type_count=0,
            last_error="",
            last_error_at=None,
            last_unknown="",
        )
