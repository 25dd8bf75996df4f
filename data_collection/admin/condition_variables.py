from django.contrib import admin

from data_collection.admin.trigger_parts import TriggerPartAdmin
from data_collection.models import ConditionVariable


@admin.register(ConditionVariable)
class ConditionVariableAdmin(TriggerPartAdmin):
    list_display = ["name", "variable", "used_by"]
    search_fields = ["name", "variable"]
    readonly_fields = ["used_by"]
    fields = ["variable", "name", "description", "used_by"]
