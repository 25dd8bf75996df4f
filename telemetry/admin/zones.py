from django.contrib import admin

from telemetry.admin.validated import ValidatedAdmin
from telemetry.models import Zone


@admin.register(Zone)
class ZoneAdmin(ValidatedAdmin):
    list_display = ["name"]
    search_fields = ["name"]
