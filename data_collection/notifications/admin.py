from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.html import format_html
from unfold.decorators import action, display
from unfold.widgets import UnfoldAdminPasswordWidget, UnfoldAdminTextareaWidget, UnfoldAdminTextInputWidget

from data_collection.notifications.deliveries import lane_of, send_test
from data_collection.notifications.history import health_of
from data_collection.notifications.models import MAX_SERVICE_URL_LENGTH, Mute, Notification
from infrastructure.admin.display import CODE_STYLE, link_to_list, moment
from infrastructure.admin.validated import ValidatedAdmin, ValidatedForm
from infrastructure.outbox.kind import NotDelivered
from infrastructure.times import from_datetime
from telemetry.models.devices import devices_where
from telemetry.where import Where


class _ChoosingAdmin(ValidatedAdmin):
    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        """No refusal, since the devices may be listed later."""
        super().save_model(request, obj, form, change)
        if obj.where and not devices_where(Where.parse(obj.where)):
            self.message_user(
                request, f"No device has {obj.where}, so this does nothing yet.", messages.WARNING
            )


class NotificationForm(ValidatedForm):
    # Not the model's field, so that no page, read-only ones included, has a way to show the stored URL.
    new_service_url = forms.CharField(
        label="Service URL",
        max_length=MAX_SERVICE_URL_LENGTH,
        help_text=Notification._meta.get_field("service_url").help_text,
        widget=UnfoldAdminPasswordWidget(attrs={"autocomplete": "new-password"}),
    )

    class Meta:
        widgets = {
            "title": UnfoldAdminTextInputWidget(attrs={"style": CODE_STYLE}),
            "body": UnfoldAdminTextareaWidget(attrs={"rows": 4, "style": CODE_STYLE}),
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk and (field := self.fields.get("new_service_url")):
            field.required = False
            field.widget.attrs["placeholder"] = "Leave empty to keep the stored one"

    def clean_new_service_url(self) -> str:
        self.instance.service_url = self.cleaned_data["new_service_url"] or self.instance.service_url
        return ""

    def clean_unless_same(self) -> str:
        if self.cleaned_data["unless_same"] and not self.cleaned_data.get("unless_trigger"):
            raise ValidationError('Choose a trigger under "Unless open", or leave this empty.')
        return self.cleaned_data["unless_same"]

    def clean_body(self) -> str:
        return self.cleaned_data["body"].replace("\r\n", "\n")

    def _update_errors(self, errors: ValidationError) -> None:
        found = errors.update_error_dict({})
        renamed = {f"new_{name}" if name == "service_url" else name: found[name] for name in found}
        super()._update_errors(ValidationError(renamed))


@admin.register(Notification)
class NotificationAdmin(_ChoosingAdmin):
    form = NotificationForm
    keeps_fresh = True
    list_display = ["name", "service", "status", "events", "when", "on_fire", "on_end", "is_active"]
    search_fields = ["name"]
    autocomplete_fields = ["event_types", "unless_trigger"]
    readonly_fields = ["service", "deliveries"]
    actions = ["send_tests"]
    actions_submit_line = ["save_and_test"]

    def changeform_view(
        self,
        request: HttpRequest,
        object_id: str | None = None,
        form_url: str = "",
        extra_context: Any = None,
    ) -> HttpResponse:
        """Unfold offers its buttons only for a row that is stored."""
        buttons = {} if object_id else {"actions_submit_line": self.get_actions_submit_line(request, 0)}
        return super().changeform_view(request, object_id, form_url, (extra_context or {}) | buttons)

    def get_fieldsets(self, request: HttpRequest, obj: Notification | None = None) -> Any:
        service = ["deliveries", "service"] if obj else []
        if not obj or self.has_change_permission(request, obj):
            service.append("new_service_url")
        return [
            (None, {"fields": ["name", *service, "is_active"]}),
            ("Which events", {"fields": ["level", "event_types", "where", "on_fire", "on_end"]}),
            ("When", {"fields": [("after", "repeat"), "schedule", ("unless_trigger", "unless_same")]}),
            ("The message", {"fields": [("group_by", "group_for"), "title", "body", "timezone"]}),
        ]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Notification]:
        return super().get_queryset(request).prefetch_related("event_types", "schedule", "unless_trigger")

    def events(self, notification: Notification) -> str:
        chosen = [notification.get_level_display(), *map(str, notification.event_types.all())]
        return " on ".join(filter(None, (", ".join(filter(None, chosen)) or "all", notification.where)))

    def when(self, row: Notification) -> str:
        unless = row.unless_trigger and row.unless_trigger.key
        parts = {"after": row.after, "every": row.repeat, "during": row.schedule, "unless": unless}
        return ", ".join(f"{word} {value}" for word, value in parts.items() if value) or "at once"

    @display(label={"failing": "danger", "some failed": "warning", "working": "success"})
    def status(self, notification: Notification) -> str:
        health = health_of(notification.pk)
        if health.problem or health.failed:
            return "failing" if health.problem else "some failed"
        return "working" if health.last_sent else "nothing sent"

    def deliveries(self, notification: Notification) -> str:
        health = health_of(notification.pk)
        problem = (
            format_html('<b class="text-red-600">Failing. {}</b><br>', health.problem)
            if health.problem
            else ""
        )
        counts = f"{health.waiting:,} waiting, {health.failed:,} failed"
        last = (
            format_html("Last sent {}", moment(health.last_sent)) if health.last_sent else "None sent lately"
        )
        listed = link_to_list("outbox_delivery", counts, lane=lane_of(notification.pk))
        return format_html("{}{}; {}", problem, last, listed)

    @admin.action(description="Send a test", permissions=["change"])
    def send_tests(self, request: HttpRequest, notifications: QuerySet[Notification]) -> None:
        for notification in notifications:
            self._test(request, notification)

    @action(description="Save and send a test", permissions=["change"])
    def save_and_test(self, request: HttpRequest, notification: Notification) -> None:
        transaction.on_commit(lambda: self._test(request, notification))  # a slow service must hold no lock

    def _test(self, request: HttpRequest, notification: Notification) -> None:
        try:
            send_test(notification)
        except NotDelivered as failure:
            self.message_user(request, f'The test of "{notification}" failed. {failure}', messages.ERROR)
        else:
            self.message_user(request, f'The test of "{notification}" was sent.', messages.SUCCESS)


@admin.register(Mute)
class MuteAdmin(_ChoosingAdmin):
    list_display = ["muted", "until", "in_force", "reason"]
    list_select_related = ["trigger", "schedule"]
    search_fields = ["trigger__key", "device", "where", "reason"]
    autocomplete_fields = ["trigger"]

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        in_an_hour = timezone.now().replace(second=0, microsecond=0) + timedelta(hours=1)
        return super().get_changeform_initial_data(request) | {"until": in_an_hour}

    def muted(self, mute: Mute) -> str:
        return str(mute)

    @admin.display(boolean=True)
    def in_force(self, mute: Mute) -> bool:
        now = from_datetime(timezone.now())
        return mute.to_rule().is_current(now) and (
            not mute.schedule or mute.schedule.to_times().contains(now)
        )
