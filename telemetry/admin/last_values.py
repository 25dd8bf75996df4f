from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from infrastructure.admin.display import code, moment_of
from infrastructure.admin.long_lists import LongListAdmin, exact_filter
from infrastructure.admin.validated import ReadOnlyAdmin
from telemetry.models import LastValues

_received = moment_of("received", "received")


@admin.register(LastValues)
class LastValuesAdmin(LongListAdmin, ReadOnlyAdmin):
    list_display = ["topic", "device", _received, "start_of_values"]
    list_filter = [exact_filter("topic", "topic"), exact_filter("device", "device")]
    search_fields = ["topic", "device"]
    ordering = ["topic", "device"]
    fields = readonly_fields = ["topic", "device", _received, moment_of("time", "time"), "all_values"]

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """The running cacher would not notice. Retiring the device is the way."""
        return False

    @admin.display(description="Values")
    def start_of_values(self, last: LastValues) -> str:
        return code(last.values, 120)

    @admin.display(description="Values")
    def all_values(self, last: LastValues) -> str:
        return code(last.values)
