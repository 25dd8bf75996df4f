from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone
from unfold.decorators import action
from unfold.widgets import UnfoldAdminPasswordWidget, UnfoldAdminTextareaWidget, UnfoldAdminTextInputWidget

from data_collection.notifications.deliveries import send_test
from data_collection.notifications.models import MAX_SERVICE_URL_LENGTH, Mute, Notification
from infrastructure.admin.display import CODE_STYLE
from infrastructure.admin.validated import ValidatedAdmin, ValidatedForm
from infrastructure.outbox.kind import NotDelivered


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

    def clean_body(self) -> str:
        return self.cleaned_data["body"].replace("\r\n", "\n")

    def _update_errors(self, errors: ValidationError) -> None:
        found = errors.update_error_dict({})
        renamed = {f"new_{name}" if name == "service_url" else name: found[name] for name in found}
        super()._update_errors(ValidationError(renamed))


@admin.register(Notification)
class NotificationAdmin(ValidatedAdmin):
    form = NotificationForm
    list_display = ["name", "service", "events", "on_fire", "on_end", "is_active"]
    search_fields = ["name"]
    autocomplete_fields = ["event_types"]
    readonly_fields = ["service"]
    actions = ["send_tests"]
    actions_submit_line = ["save_and_test"]

    def get_fieldsets(self, request: HttpRequest, obj: Notification | None = None) -> Any:
        where = ["service"] if obj else []
        if not obj or self.has_change_permission(request, obj):
            where.append("new_service_url")
        return [
            (None, {"fields": ["name", *where, "is_active"]}),
            ("Which events", {"fields": ["level", "event_types", "on_fire", "on_end"]}),
            ("The message", {"fields": ["title", "body", "timezone", "group_for"]}),
        ]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Notification]:
        return super().get_queryset(request).prefetch_related("event_types")

    def events(self, notification: Notification) -> str:
        chosen = [notification.get_level_display(), *map(str, notification.event_types.all())]
        return ", ".join(filter(None, chosen)) or "all"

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
class MuteAdmin(ValidatedAdmin):
    list_display = ["muted", "until", "in_force", "reason"]
    list_select_related = ["trigger"]
    search_fields = ["trigger__key", "device", "reason"]
    autocomplete_fields = ["trigger"]

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        in_an_hour = timezone.now().replace(second=0, microsecond=0) + timedelta(hours=1)
        return super().get_changeform_initial_data(request) | {"until": in_an_hour}

    def muted(self, mute: Mute) -> str:
        return str(mute)

    @admin.display(boolean=True)
    def in_force(self, mute: Mute) -> bool:
        return mute.until > timezone.now()
