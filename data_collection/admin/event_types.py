from django.contrib import admin
from unfold.decorators import display

from data_collection.admin.trigger_parts import TriggerPartAdmin
from data_collection.models import EventType

LEVEL_COLOURS = {"info": "info", "warning": "warning", "error": "danger", "critical": "danger"}


@admin.register(EventType)
class EventTypeAdmin(TriggerPartAdmin):
    list_display = ["name", "coloured_level", "retention", "used_by"]
    list_filter = ["level"]
    search_fields = ["name"]
    readonly_fields = ["used_by"]

    @display(description="Level", ordering="level", label=LEVEL_COLOURS)
    def coloured_level(self, event_type: EventType) -> str:
        return event_type.level
