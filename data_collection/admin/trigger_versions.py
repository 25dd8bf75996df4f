import json
from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from data_collection.models import TriggerVersion
from infrastructure.admin.display import code, moment_of
from infrastructure.admin.validated import ReadOnlyAdmin

_changed_at = moment_of("changed_at", "changed")


@admin.register(TriggerVersion)
class TriggerVersionAdmin(ReadOnlyAdmin):
    list_display = ["trigger_key", "version", _changed_at, "changed_by"]
    search_fields = ["trigger_key", "changed_by"]
    fields = readonly_fields = [
        "trigger",
        "version",
        _changed_at,
        "changed_by",
        "changes",
        "whole_definition",
    ]

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """Events name these."""
        return False

    def lookup_allowed(self, lookup: str, value: Any, request: HttpRequest | None = None) -> bool:
        """A filter would give a webhook's URL away letter by letter."""
        return not lookup.startswith("definition") and super().lookup_allowed(lookup, value, request)

    def changes(self, kept: TriggerVersion) -> str:
        namesakes = {"trigger": kept.trigger} if kept.trigger else {"trigger_key": kept.trigger_key}
        earlier = TriggerVersion.objects.filter(pk__lt=kept.pk, **namesakes).first()
        if not earlier:
            return "Created"
        old, new = earlier.definition, kept.definition
        changed = (name for name in new | old if old.get(name) != new.get(name))
        was, now = earlier.shown_definition, kept.shown_definition
        return code(
            "\n".join(f"{name}: {_spelled(was.get(name))} → {_spelled(now.get(name))}" for name in changed)
        )

    @admin.display(description="Definition")
    def whole_definition(self, kept: TriggerVersion) -> str:
        settings = kept.shown_definition.items()
        return code("\n".join(f"{name}: {_spelled(value)}" for name, value in settings if value != ""))


def _spelled(value: object) -> str:
    if value in (None, ""):
        return "unset"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
