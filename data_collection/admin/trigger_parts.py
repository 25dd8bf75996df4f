"""The pages of a trigger's variables and requested data."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html_join
from unfold.widgets import UnfoldAdminTextareaWidget, UnfoldBooleanSwitchWidget

from data_collection.models import ConditionVariable, RequestedData
from data_collection.models.requested_data import shown_destination
from infrastructure.admin.display import CODE_STYLE, NOTHING, brief, link
from infrastructure.admin.validated import ValidatedAdmin, ValidatedForm
from infrastructure.errors import InputError


def read_header_lines(text: str) -> dict[str, str]:
    """Headers as they are typed into a form, one on each line."""
    lines = [line.partition(":") for line in text.splitlines() if line.strip()]
    if not all(colon for _, colon, _ in lines):
        raise InputError("Write each header as Name: value.")
    return {name.strip(): value.strip() for name, _, value in lines}


TRIGGERS_SHOWN = 10


class TriggerPartAdmin(ValidatedAdmin):
    """For a model with `triggers`."""

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).prefetch_related("triggers")

    @admin.display(description="Used by")
    def used_by(self, part: Any) -> str:
        triggers = list(part.triggers.all()) if part.pk else []
        shown = [
            link(reverse("admin:data_collection_trigger_change", args=[trigger.pk]), trigger.key)
            for trigger in triggers[:TRIGGERS_SHOWN]
        ]
        if triggers[TRIGGERS_SHOWN:]:
            shown.append(f"and {len(triggers) - TRIGGERS_SHOWN:,} more")
        return format_html_join(", ", "{}", zip(shown)) or NOTHING


@admin.register(ConditionVariable)
class ConditionVariableAdmin(TriggerPartAdmin):
    list_display = ["name", "variable", "used_by"]
    search_fields = ["name", "variable"]
    readonly_fields = ["used_by"]
    fields = ["variable", "name", "description", "used_by"]


class RequestedDataForm(ValidatedForm):
    new_headers = forms.CharField(
        label="New headers",
        required=False,
        widget=UnfoldAdminTextareaWidget(attrs={"rows": 2, "style": CODE_STYLE, "autocomplete": "off"}),
        help_text="One on each line, as Authorization: Bearer abc. They replace any others, and are never "
        "shown again or exported. "
        "${TIDEGATE_SECRET_NAME} stands for that environment variable.",
    )
    remove_headers = forms.BooleanField(
        label="Remove the headers", required=False, widget=UnfoldBooleanSwitchWidget
    )

    def clean_new_headers(self) -> dict[str, str]:
        try:
            return read_header_lines(self.cleaned_data["new_headers"])
        except InputError as mistake:
            raise forms.ValidationError(mistake.message) from None

    def clean(self) -> None:
        super().clean()
        if self.cleaned_data.get("new_headers") or self.cleaned_data.get("remove_headers"):
            self.instance.secret_headers = self.cleaned_data.get("new_headers", {})


@admin.register(RequestedData)
class RequestedDataAdmin(TriggerPartAdmin):
    form = RequestedDataForm
    list_display = ["name", "destination", "some_payload", "used_by"]
    search_fields = ["name"]
    readonly_fields = ["destination", "header_names", "used_by"]

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        destination, secrets = "destination", ["header_names"]
        if obj is None or self.has_change_permission(request, obj):
            destination = "destination_url"
            secrets += ["new_headers", "remove_headers"] if obj and obj.secret_headers else ["new_headers"]
        return [
            (None, {"fields": ["name", "description", "when", destination, "method", "payload", "used_by"]}),
            ("Secret headers", {"fields": secrets}),
        ]

    def destination(self, requested: RequestedData) -> str:
        return shown_destination(requested.destination_url)

    @admin.display(description="Payload")
    def some_payload(self, requested: RequestedData) -> str:
        return brief(requested.payload)

    @admin.display(description="Sent now")
    def header_names(self, requested: RequestedData) -> str:
        return ", ".join(requested.secret_header_names) or "None"
