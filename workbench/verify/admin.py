from typing import Any

from django import forms
from django.contrib import admin
from unfold.widgets import UnfoldAdminTextInputWidget

from infrastructure.admin.validated import ValidatedAdmin, ValidatedForm
from infrastructure.errors import InputError
from infrastructure.times import format_duration, parse_duration
from workbench.verify.models import Requirement


class _DurationField(forms.Field):
    widget = UnfoldAdminTextInputWidget

    def prepare_value(self, value: Any) -> Any:
        return format_duration(value) if isinstance(value, int) else value

    def to_python(self, value: Any) -> int | None:
        try:
            return parse_duration(value) if value and value.strip() else None
        except InputError as mistake:
            raise forms.ValidationError(mistake.message) from None


class RequirementForm(ValidatedForm):
    min_time = _DurationField(required=False, help_text="That its events last, in all.")
    max_time = _DurationField(required=False, help_text="Such as 5s.")

    class Meta:
        help_texts = {"at_least": "Events of the trigger.", "at_most": "0: it must never fire."}


@admin.register(Requirement)
class RequirementAdmin(ValidatedAdmin):
    form = RequirementForm
    list_display = ["name", "trigger", "needs", "description"]
    list_select_related = ["trigger"]
    search_fields = ["name", "description"]
    autocomplete_fields = ["trigger"]
    fields = ["name", "trigger", ("at_least", "at_most"), ("min_time", "max_time"), "description"]

    def needs(self, requirement: Requirement) -> str:
        return requirement.to_rule().demand
