from dataclasses import asdict
from typing import Any

from django.db import models
from django.db.models.signals import pre_delete
from django.dispatch import receiver

from data_collection.models import EventType, Trigger
from data_collection.notifications.rule import (
    AT_ONCE,
    DEFAULT_BODY,
    DEFAULT_GROUP_FOR,
    DEFAULT_TITLE,
    LEVELS,
    NotificationRule,
    Pace,
    mute_name,
)
from data_collection.notifications.template import NAMES
from infrastructure.errors import InputError
from infrastructure.models.validated import ValidatedModel
from telemetry.devices import MAX_DEVICE_LENGTH
from telemetry.models.durations import DurationTextField

MAX_SERVICE_URL_LENGTH = 2000


class Notification(ValidatedModel):
    """Whom to tell about which events."""

    name = models.CharField(max_length=200, unique=True, help_text="Such as Night shift.")
    service_url = models.CharField(
        "service URL",
        max_length=MAX_SERVICE_URL_LENGTH,
        help_text="An apprise URL, such as ntfys://ntfy.example.org/alarms. It is never shown again. "
        "${TIDEGATE_SECRET_NAME} takes all or part of it from the environment.",
    )
    service = models.CharField(max_length=100, blank=True, editable=False)
    # Whether it is a paging service. Unknown until the worker has seen it, if only that has the URL's variables.
    pages = models.BooleanField(null=True, blank=True, editable=False)
    is_active = models.BooleanField(default=True)

    on_fire = models.BooleanField(default=True, help_text="Send when an event fires.")
    on_end = models.BooleanField(default=True, help_text="Send when an event ends.")
    level = models.CharField(
        max_length=10,
        blank=True,
        choices=[(level, f"{level} and above") for level in LEVELS[:-1]] + [(LEVELS[-1], LEVELS[-1])],
        help_text="Events whose type has this level, or a higher one.",
    )
    event_types = models.ManyToManyField(
        EventType,
        blank=True,
        related_name="notifications",
        help_text="Events of these types, whatever their level. With no level and no type: every event.",
    )

    title = models.TextField(default=DEFAULT_TITLE, blank=True)
    body = models.TextField(
        default=DEFAULT_BODY,
        blank=True,
        help_text=f"Both may use {', '.join(f'{{{name}}}' for name in NAMES)}, "
        "and one value, as in {values.volts:.1f} or {metadata.where}.",
    )
    timezone = models.CharField(
        max_length=64, default="UTC", blank=True, help_text="For the times in the text, such as Europe/Oslo."
    )
    group_for = DurationTextField(
        default=DEFAULT_GROUP_FOR,
        help_text=f"After {AT_ONCE} messages in quick succession, events gather this long into one.",
    )

    pace = models.JSONField(default=dict, blank=True, editable=False)
    status_fields = ("pace",)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def validate(self) -> None:
        from data_collection.notifications.service_urls import check_service  # apprise is slow to load

        self.timezone, self.group_for = self.timezone or "UTC", self.group_for or DEFAULT_GROUP_FOR
        self.to_rule().check()
        self.service_url = self.service_url.strip()
        try:
            self.service, self.pages = check_service(self.service_url)
        except InputError as mistake:
            raise mistake.under("service_url") from None
        if self.pages and not self.on_fire:
            raise InputError(
                f"{self.service} needs on_fire, or it would have no alert to resolve.", "on_fire"
            )

    def to_rule(self) -> NotificationRule:
        settings = ("on_fire", "on_end", "level", "title", "body", "timezone", "group_for")
        types = frozenset(row.name for row in self.event_types.all()) if self.pk else frozenset()
        return NotificationRule(event_types=types, **{name: getattr(self, name) for name in settings})

    def keep_pace(self, pace: Pace) -> None:
        Notification.objects.filter(pk=self.pk).update(pace=asdict(pace))


class Mute(ValidatedModel):
    """Holds notifications back for a while. Events are still recorded, and requested data is still sent."""

    trigger = models.ForeignKey(
        Trigger,
        models.CASCADE,
        null=True,
        blank=True,
        related_name="mutes",
        help_text="Empty: every trigger.",
    )
    device = models.CharField(max_length=MAX_DEVICE_LENGTH, blank=True, help_text="Empty: every device.")
    until = models.DateTimeField(db_index=True, help_text="In UTC.")
    reason = models.CharField(max_length=200, blank=True)

    class Meta:
        ordering = ["-until"]

    def __str__(self) -> str:
        return mute_name(self.trigger.key if self.trigger else "", self.device)

    def validate(self) -> None:
        if not (self.trigger or self.device):
            raise InputError(
                "Name a trigger, a device or both. To stop all messages, switch the notification off."
            )

    def after_save(self) -> None:
        """A mute replaces the one before it for the same trigger and device."""
        Mute.objects.filter(trigger=self.trigger, device=self.device).exclude(pk=self.pk).delete()


class HeldNotice(models.Model):
    """An event that fired during a mute. It is told when that ends, if it is still going on."""

    event_id = models.BigIntegerField(db_index=True)
    mute = models.TextField()  # its trigger and device
    expires = models.BigIntegerField(null=True, db_index=True)  # nanoseconds, for an event that has no end

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["mute", "event_id"], name="held_by_mute")]

    def __str__(self) -> str:
        return f"held notice of event {self.event_id}"


@receiver(pre_delete, sender=EventType)
def _switch_off_emptied(instance: EventType, **signal: Any) -> None:
    """With its last type gone, a notification would be for every event."""
    for notification in instance.notifications.filter(level=""):
        notification.event_types.remove(instance)  # now, in case its other types are being deleted too
        if not notification.event_types.exists():
            Notification.objects.filter(pk=notification.pk).update(is_active=False)
