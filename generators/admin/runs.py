"""Where an event's provenance leads, and a generator's whole log."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.urls import reverse
from unfold.decorators import display

from generators.admin.panels import STATUS_COLOURS, config_as_code
from generators.models import LogEntry, Run
from infrastructure.admin.display import NOTHING, brief, code, link, moment_of
from infrastructure.admin.validated import ReadOnlyAdmin
from infrastructure.user_zone import local_time

_started, _ended = moment_of("started", "started"), moment_of("ended", "ended")


class KeptAdmin(ReadOnlyAdmin):
    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


@admin.register(Run)
class RunAdmin(KeptAdmin):
    list_display = ["__str__", "config_version", "its_status", _started, _ended, "messages"]
    list_filter = ["status", "generator"]
    ordering = ["-id"]
    readonly_fields = [
        *("its_generator", "config_version", "seed", "its_status", "its_note", _started, _ended),
        *("messages", "counters", "deliver", "config"),
    ]
    fields = readonly_fields

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).select_related("version").defer("state", "unsent")

    @admin.display(description="Generator")
    def its_generator(self, run: Run) -> str:
        if run.generator_id is None:
            return f"{run.version.key} (deleted)"
        return link(reverse("admin:generators_generator_change", args=[run.generator_id]), run.version.key)

    def config_version(self, run: Run) -> str:
        version = run.version
        return f"{version.number}, saved {local_time(version.created)}" + (
            version.author and f" by {version.author}"
        )

    @display(description="Status", label=STATUS_COLOURS)
    def its_status(self, run: Run) -> str:
        return run.status

    @admin.display(description="Note")
    def its_note(self, run: Run) -> str:
        return run.note or NOTHING

    def counters(self, run: Run) -> str:
        return brief(run.counts, 500)

    @admin.display(description="Webhooks and notifications")
    def deliver(self, run: Run) -> str:
        return "sent" if run.version.deliver else "not sent for its simulated events"

    def config(self, run: Run) -> str:
        return config_as_code({"kind": run.version.kind, **run.version.config})


@admin.register(LogEntry)
class LogEntryAdmin(KeptAdmin):
    list_display = [moment_of("time", "time"), "generator", "level", "text"]
    list_display_links = None
    list_filter = ["generator", "level"]
    list_select_related = ["generator"]
    search_fields = ["message"]
    ordering = ["-id"]

    @admin.display(description="Message")
    def text(self, entry: LogEntry) -> str:
        return code(entry.message)
