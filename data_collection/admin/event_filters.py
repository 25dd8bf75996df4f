"""The filters beside the list of events. None of them counts or reads the events to offer its choices."""

from typing import Any

from django.contrib import admin, messages
from django.http import HttpRequest
from unfold.contrib.filters.admin import TextFilter

from data_collection.models.event_types import Level
from infrastructure.errors import InputError
from infrastructure.times import parse_time, to_datetime


class LevelFilter(admin.SimpleListFilter):
    title = parameter_name = "level"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return Level.choices

    def queryset(self, request: HttpRequest, events: Any) -> Any:
        return events.of_level(self.value()) if self.value() in Level.values else events


class AcknowledgedFilter(admin.SimpleListFilter):
    title = parameter_name = "acknowledged"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return [("true", "Yes"), ("false", "No")]

    def queryset(self, request: HttpRequest, events: Any) -> Any:
        return events.filter(acknowledged_at__isnull=self.value() == "false") if self.value() else events


class SinceFilter(TextFilter):
    title = "time: from (UTC, as 2026-01-05 10:00)"
    parameter_name = "since"
    method = "fired_since"

    def queryset(self, request: HttpRequest, events: Any) -> Any:
        try:
            text = self.value()
            return getattr(events, self.method)(to_datetime(parse_time(text))) if text else events
        except InputError as mistake:
            messages.error(request, mistake.message)
            return events.none()


class UntilFilter(SinceFilter):
    title = "time: until"
    parameter_name = "until"
    method = "fired_before"
