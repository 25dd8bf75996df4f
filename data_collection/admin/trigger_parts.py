from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html_join

from infrastructure.admin.display import NOTHING, link
from infrastructure.admin.validated import ValidatedAdmin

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
