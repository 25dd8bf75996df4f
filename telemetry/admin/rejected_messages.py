from django.contrib import admin

from infrastructure.admin.display import code, moment_of
from infrastructure.admin.validated import ReadOnlyAdmin
from telemetry.models import RejectedMessage

_received = moment_of("received", "received")


@admin.register(RejectedMessage)
class RejectedMessageAdmin(ReadOnlyAdmin):
    list_display = [_received, "topic", "reason", "start_of_payload"]
    list_filter = ["topic"]
    search_fields = ["reason", "payload"]
    fields = readonly_fields = ["topic", _received, "reason", "whole_payload"]

    @admin.display(description="Payload")
    def start_of_payload(self, rejected: RejectedMessage) -> str:
        return code(rejected.payload, 80)

    @admin.display(description="Payload")
    def whole_payload(self, rejected: RejectedMessage) -> str:
        return code(rejected.payload)
