"""The pages of devices and zones."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db import transaction
from django.db.models import QuerySet
from django.dispatch import Signal
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from unfold.decorators import action
from unfold.widgets import UnfoldAdminFileFieldWidget, UnfoldAdminTextareaWidget

from infrastructure.admin.display import brief, link
from infrastructure.admin.links import device_url
from infrastructure.admin.validated import ValidatedAdmin, ValidatedForm
from infrastructure.errors import InputError
from infrastructure.models.validated import changes_by
from infrastructure.storable import storable_text
from telemetry.device_import import MAX_FILE_SIZE, import_devices
from telemetry.models import Device, Zone


@admin.register(Zone)
class ZoneAdmin(ValidatedAdmin):
    list_display = ["name"]
    change_form_outer_before_template = "pages/zone_map.html"
    search_fields = ["name"]


# Sent with `file_name` and `imported`. An import writes in bulk, so the rows send no signal of their own.
devices_imported = Signal()


class DeviceFileForm(forms.Form):
    file = forms.FileField(widget=UnfoldAdminFileFieldWidget)

    def clean_file(self) -> object:
        if self.cleaned_data["file"].size > MAX_FILE_SIZE:
            raise forms.ValidationError(f"A file may have at most {MAX_FILE_SIZE // 2**20} MB. Split it.")
        return self.cleaned_data["file"]


class LinesField(forms.CharField):
    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def to_python(self, value: Any) -> Any:
        return [line for line in (value or "").splitlines() if line.strip()]


class DeviceForm(ValidatedForm):
    expected_on = LinesField(
        required=False,
        widget=UnfoldAdminTextareaWidget(attrs={"rows": 2}),
        help_text="Topics on which it counts as silent even if it was never heard, one on each line.",
    )


@admin.register(Device)
class DeviceAdmin(ValidatedAdmin):
    form = DeviceForm
    list_display = ["name", "some_attributes", "topics", "in_service"]
    list_filter = ["retired"]
    search_fields = ["name", "attributes"]
    actions = ["retire", "put_back"]
    actions_list = ["import_csv"]
    readonly_fields = ["activity"]
    add_fieldsets = [(None, {"fields": ["name", "attributes", "expected_on", "retired"]})]
    fieldsets = [*add_fieldsets, (None, {"fields": readonly_fields})]

    @admin.display(description="Attributes")
    def some_attributes(self, device: Device) -> str:
        return brief(device.attributes)

    @admin.display(description="Expected on")
    def topics(self, device: Device) -> str:
        return ", ".join(device.expected_on)

    @admin.display(boolean=True, ordering="retired")
    def in_service(self, device: Device) -> bool:
        return not device.retired

    def activity(self, device: Device) -> str:
        return link(device_url(device.name), "Its values, events and poses")

    @admin.action(description="Retire selected devices", permissions=["change"])
    def retire(self, request: HttpRequest, devices: QuerySet[Device]) -> None:
        self.message_user(request, f"Retired: {devices.update(retired=True)}.")

    @admin.action(description="Put selected devices back in service", permissions=["change"])
    def put_back(self, request: HttpRequest, devices: QuerySet[Device]) -> None:
        self.message_user(request, f"Back in service: {devices.update(retired=False)}.")

    @action(description="Import CSV", url_path="import", permissions=["add", "change"], icon="upload")
    def import_csv(self, request: HttpRequest) -> HttpResponse:
        form = DeviceFileForm(request.POST, request.FILES) if request.method == "POST" else DeviceFileForm()
        if form.is_valid():
            upload = form.cleaned_data["file"]
            try:
                with transaction.atomic(), changes_by(request.user):
                    done = import_devices(upload, upload.name)
                    devices_imported.send(Device, file_name=storable_text(upload.name), imported=done)
            except InputError as mistake:
                form.add_error("file", str(mistake))
            else:
                self.message_user(
                    request,
                    f"Devices: {done.added} added, {done.changed} changed, {done.unchanged} unchanged.",
                )
                return redirect("admin:telemetry_device_changelist")
        context = {**self.admin_site.each_context(request), "title": "Import devices", "form": form}
        return render(request, "telemetry/import_devices.html", context)
