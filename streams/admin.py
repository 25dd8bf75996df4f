from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from unfold.decorators import display
from unfold.widgets import UnfoldAdminPasswordWidget, UnfoldBooleanSwitchWidget

from infrastructure.admin.display import CODE_STYLE, NOTHING, link
from infrastructure.admin.links import topic_url
from infrastructure.admin.validated import ValidatedAdmin, ValidatedForm
from infrastructure.times import MILLISECOND, SECOND, format_duration
from streams.health import health_of
from streams.models import Stream

_HEALTH_COLOURS = {"running": "success", "no points yet": "info"} | dict.fromkeys(
    ("had errors", "rows refused", "not forwarded", "field missing", "values skipped"), "warning"
)


class StreamForm(ValidatedForm):
    new_credentials = forms.CharField(
        label="New credentials",
        required=False,
        max_length=2000,
        widget=UnfoldAdminPasswordWidget(attrs={"autocomplete": "new-password"}),
        help_text="user:password, or a token. They are never shown again or exported. "
        "${TIDEGATE_SECRET_NAME} stands for that environment variable.",
    )
    remove_credentials = forms.BooleanField(required=False, widget=UnfoldBooleanSwitchWidget)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if "statement" in self.fields:
            self.fields["statement"].widget.attrs |= {"rows": 6, "style": CODE_STYLE, "spellcheck": "false"}

    def clean(self) -> None:
        super().clean()
        if self.cleaned_data.get("new_credentials") or self.cleaned_data.get("remove_credentials"):
            self.instance.forward_credentials = self.cleaned_data.get("new_credentials", "")


@admin.register(Stream)
class StreamAdmin(ValidatedAdmin):
    form = StreamForm
    keeps_fresh = True
    change_form_outer_before_template = "pages/output.html"
    list_display = ["name", "source", "target", "health", "points", "rows", "late_points", "latest_lag"]
    list_filter = ["is_active"]
    search_fields = ["name", "statement"]
    actions = ["switch_on", "switch_off", "reset_counts"]
    readonly_fields = [
        *("reads", "writes", "points", "rows", "open_windows", "latest_lag", "late_points", "corrected_rows"),
        *("corrections_waiting", "skipped_values", "over_limit", "last_error", "credentials"),
    ]

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        forwarding = ["forward_url", "credentials"] if obj else ["forward_url"]
        if obj is None or self.has_change_permission(request, obj):
            forwarding += ["new_credentials"] + (
                ["remove_credentials"] if obj and obj.forward_credentials else []
            )
        health = [
            *("reads", "writes", ("points", "latest_lag"), ("rows", "open_windows")),
            *(("late_points", "skipped_values"), ("corrected_rows", "corrections_waiting")),
            *("over_limit", "last_error"),
        ]
        return [
            (None, {"fields": ["statement", "description", "is_active"]}),
            *([("Health", {"fields": health})] if obj else []),
            ("Forwarding", {"fields": forwarding}),
        ]

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Its pending corrections go with it, and are nothing that a user has to approve of."""
        streams = list(objs)
        return [str(stream) for stream in streams], {"streams": len(streams)}, set(), []

    @display(label=_HEALTH_COLOURS)
    def health(self, stream: Stream) -> str:
        return health_of(stream).state

    @admin.display(description="Lag", ordering="lag")
    def latest_lag(self, stream: Stream) -> str:
        if stream.lag is None:
            return NOTHING
        unit = SECOND if stream.lag >= SECOND else MILLISECOND
        return format_duration(stream.lag // unit * unit)

    def reads(self, stream: Stream) -> str:
        return link(topic_url(stream.source), stream.source)

    def writes(self, stream: Stream) -> str:
        return link(topic_url(stream.target), stream.target)

    def corrections_waiting(self, stream: Stream) -> int:
        return stream.owed_corrections.count()

    def credentials(self, stream: Stream) -> str:
        return "Stored" if stream.forward_credentials else "None"

    @admin.action(description="Switch on", permissions=["change"])
    def switch_on(self, request: HttpRequest, streams: QuerySet[Stream]) -> None:
        self.message_user(request, f"Switched on: {streams.update(is_active=True)}.")

    @admin.action(description="Switch off, and drop their open windows", permissions=["change"])
    def switch_off(self, request: HttpRequest, streams: QuerySet[Stream]) -> None:
        self.message_user(request, f"Switched off: {streams.update(is_active=False)}.")

    @admin.action(description="Reset the counts of trouble, and forget errors", permissions=["change"])
    def reset_counts(self, request: HttpRequest, streams: QuerySet[Stream]) -> None:
        streams.update(late_points=0, skipped_values=0, over_limit=0, last_error="")
