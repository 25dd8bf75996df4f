from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest
from unfold.widgets import UnfoldAdminTextareaWidget, UnfoldBooleanSwitchWidget

from data_collection.admin.header_lines import read_header_lines
from data_collection.admin.trigger_parts import TriggerPartAdmin
from data_collection.models import RequestedData
from data_collection.models.requested_data import shown_destination
from infrastructure.admin.display import CODE_STYLE, brief
from infrastructure.admin.validated import ValidatedForm
from infrastructure.errors import InputError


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
            (None, {"fields": ["name", "description", destination, "payload", "used_by"]}),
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
