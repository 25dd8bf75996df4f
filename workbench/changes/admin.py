from typing import Any

from django.apps import apps
from django.contrib import admin
from django.http import HttpRequest
from django.urls import reverse
from unfold.decorators import display

from infrastructure.admin.display import code, link, moment_of
from infrastructure.admin.lists import LongListAdmin, exact_filter
from infrastructure.admin.validated import ReadOnlyAdmin
from telemetry.admin.devices import devices_imported
from workbench.changes.models import RuleChange
from workbench.changes.watching import WATCHED, record_import

devices_imported.connect(record_import)  # here, since no admin may be imported before the admin site is ready

_at = moment_of("at", "when")


def _kind(label: str) -> str:
    return str(apps.get_model(label)._meta.verbose_name)


class KindFilter(admin.SimpleListFilter):
    title = "kind"
    parameter_name = "model"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return [(label, _kind(label).capitalize()) for label in ("data_collection.trigger", *WATCHED)]

    def queryset(self, request: HttpRequest, changes: Any) -> Any:
        return changes.filter(model=self.value()) if self.value() else changes


@admin.register(RuleChange)
class RuleChangeAdmin(LongListAdmin, ReadOnlyAdmin):
    list_display = [_at, "who", "did", "kind", "rule", "what"]
    list_display_links = None
    list_filter = [KindFilter, exact_filter("author", "author")]
    search_fields = ["name", "author", "details"]
    fields = readonly_fields = list_display

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def who(self, change: RuleChange) -> str:
        return change.author or "a script"

    @display(description="Action", label={"added": "success", "changed": "info", "deleted": "danger"})
    def did(self, change: RuleChange) -> str:
        return change.action

    def kind(self, change: RuleChange) -> str:
        return _kind(change.model)

    @display(description="Name")
    def rule(self, change: RuleChange) -> str:
        has_page = self.admin_site.is_registered(apps.get_model(change.model))
        if not has_page or change.rule_id is None or change.action == RuleChange.Action.DELETED:
            return change.name
        return link(
            reverse(f"admin:{change.model.replace('.', '_')}_change", args=[change.rule_id]), change.name
        )

    @display(description="Details")
    def what(self, change: RuleChange) -> str:
        return code(change.details)
