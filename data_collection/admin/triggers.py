from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from unfold.decorators import display

from data_collection.models import Trigger
from data_collection.models.triggers import PART_LISTS
from data_collection.trigger_rule import DURATIONS
from telemetry.admin.display import CODE_STYLE, code, link_to_list, moment_of
from telemetry.admin.validated import ValidatedAdmin, ValidatedForm

_HEALTH_COLOURS = {"running": "success", "had errors": "warning", "invalid": "danger"}
_last_error_at = moment_of("last_error_at", "last error at")


class TriggerForm(ValidatedForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name in {"condition", "clear"} & set(self.fields):
            self.fields[name].widget.attrs |= {"style": CODE_STYLE, "spellcheck": "false"}
        if isinstance(fire := self.fields.get("fire"), forms.ChoiceField):
            fire.choices = [("", "automatic"), *Trigger._meta.get_field("fire").flatchoices]

    def clean(self) -> None:
        super().clean()
        for setting in PART_LISTS:
            if setting in self.cleaned_data:
                setattr(self.instance, setting, self.cleaned_data[setting])


@admin.register(Trigger)
class TriggerAdmin(ValidatedAdmin):
    form = TriggerForm
    list_display = ["key", "rule", "event_type", "health", "events", "error_count"]
    list_filter = ["is_active", "event_type__level"]
    list_select_related = ["event_type"]
    search_fields = ["key", "name", "condition"]
    autocomplete_fields = [*PART_LISTS, "event_type"]
    actions = ["switch_on", "switch_off", "reset_counts"]
    readonly_fields = [
        *("status", "versions", "events", "error_count", "last_error", _last_error_at),
        *("unknown_count", "last_unknown", "unknown_event_type_count"),
    ]
    add_fieldsets = [
        (None, {"fields": ["key", "name", "description", "is_active"]}),
        (
            "When it fires",
            {"fields": ["condition_variables", "condition", "fire", "hold", "cooldown", "silence"]},
        ),
        ("Counting, and stale values", {"fields": ["count", "within", "max_age"]}),
        ("When its event ends", {"fields": ["clear", "clear_hold"]}),
        ("What it does", {"fields": ["creates_event", "event_type", "requested_dataset"]}),
    ]
    fieldsets = [*add_fieldsets, ("Health", {"fields": readonly_fields})]

    def rule(self, trigger: Trigger) -> str:
        settings = [f"{name} {value}" for name in ("count", *DURATIONS) if (value := getattr(trigger, name))]
        return code(" · ".join(filter(None, [trigger.condition, *settings])), 120)

    @display(label=_HEALTH_COLOURS)
    def health(self, trigger: Trigger) -> str:
        if not trigger.is_active:
            return "off"
        return "invalid" if trigger.load_error else "had errors" if trigger.error_count else "running"

    def status(self, trigger: Trigger) -> str:
        if trigger.load_error:
            return f"Not running: {trigger.load_error}"
        return "Running" if trigger.is_active else "Switched off"

    @admin.display(description="Times fired", ordering="fired_count")
    def events(self, trigger: Trigger) -> str:
        return link_to_list("data_collection_event", f"{trigger.fired_count:,}", trigger_key=trigger.key)

    @admin.display(description="Version")
    def versions(self, trigger: Trigger) -> str:
        return link_to_list("data_collection_triggerversion", trigger.version, trigger__id__exact=trigger.pk)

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
