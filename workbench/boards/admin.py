from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from unfold.widgets import UnfoldAdminTextareaWidget, UnfoldAdminTextInputWidget

from infrastructure.admin.display import CODE_STYLE, link
from infrastructure.admin.validated import ValidatedAdmin, ValidatedForm
from infrastructure.errors import InputError
from workbench.boards.address import layout_in
from workbench.boards.models import Board
from workbench.rules.exporting import to_yaml
from workbench.rules.sections.boards import charts_in
from workbench.rules.yaml_reader import parse_yaml

_EXAMPLE = """- /robot/status.volts
- title: Temperatures
  fields: [/robot/status.motor_temp, /weather.temp]
  min: 0"""


class DeviceLinesField(forms.CharField):
    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def to_python(self, value: Any) -> Any:
        return [line.strip() for line in (value or "").splitlines() if line.strip()]


class ChartsField(forms.CharField):
    """YAML, as in a rules file."""

    def prepare_value(self, value: Any) -> Any:
        return (to_yaml(value) if value else "") if isinstance(value, list) else value

    def to_python(self, value: Any) -> Any:
        try:
            return charts_in(parse_yaml(value, "")) if value and value.strip() else []
        except InputError as mistake:
            raise forms.ValidationError(f"Line {mistake.place.lstrip(':') or 1}: {mistake.message}") from None


class BoardForm(ValidatedForm):
    charts = ChartsField(
        required=False,
        widget=UnfoldAdminTextareaWidget(attrs={"rows": 10, "style": CODE_STYLE, "placeholder": _EXAMPLE}),
        help_text=Board._meta.get_field("charts").help_text,
    )
    devices = DeviceLinesField(
        required=False,
        widget=UnfoldAdminTextareaWidget(attrs={"rows": 3}),
        help_text="One on each line. With none, and no where: every device.",
    )

    class Meta:
        widgets = {"where": UnfoldAdminTextInputWidget}


@admin.register(Board)
class BoardAdmin(ValidatedAdmin):
    form = BoardForm
    fields = ["name", "description", "charts", "period", "devices", "where", "events", "map"]
    list_display = ["board", "description", "period", "settings"]
    list_display_links = ["settings"]
    search_fields = ["name"]

    @admin.display(ordering="name")
    def board(self, board: Board) -> str:
        return link(board.get_absolute_url(), board.name)

    @admin.display(description="")
    def settings(self, board: Board) -> str:
        return "Settings"

    def view_on_site(self, board: Board) -> str:
        return board.get_absolute_url()

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        """What the Charts page showed."""
        try:
            return layout_in(request.GET).as_settings()
        except InputError:
            return {}

    def response_post_save_add(self, request: HttpRequest, obj: Board) -> HttpResponse:
        return redirect(obj)

    response_post_save_change = response_post_save_add
