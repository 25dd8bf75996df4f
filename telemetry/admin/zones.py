from django.contrib import admin

from infrastructure.admin.validated import ValidatedAdmin
from telemetry.models import Zone


@admin.register(Zone)
class ZoneAdmin(ValidatedAdmin):
    list_display = ["name"]
    change_form_outer_before_template = "pages/zone_map.html"
    search_fields = ["name"]
