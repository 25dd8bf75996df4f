from collections.abc import Callable
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models
from django.db.models.signals import pre_delete
from django.dispatch import receiver
from django.utils import timezone

from data_collection.effects import LEVELS
from data_collection.models import Event, EventType, Trigger
from data_collection.notifications.pace import AT_ONCE, Pace
from data_collection.notifications.routing import Route
from data_collection.notifications.rule import (
    DEFAULT_BODY,
    DEFAULT_GROUP_FOR,
    DEFAULT_TITLE,
    MuteRule,
    NotificationRule,
    UnlessOpen,
    attribute_names,
)
from data_collection.notifications.template import NAMES
from infrastructure.errors import InputError, suggestion
from infrastructure.models.validated import ValidatedModel
from infrastructure.times import from_datetime
from telemetry.devices import MAX_DEVICE_LENGTH
from telemetry.models import Device, Schedule
from telemetry.models.durations import DurationTextField
from telemetry.where import MAX_TEXT_LENGTH, Where

MAX_SERVICE_URL_LENGTH = 2000


class _TidyTextField(models.CharField):
    """Text in one spelling. It may also be given as a rules file has it."""

    tidy: Callable[[Any], str]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{"max_length": MAX_TEXT_LENGTH, "blank": True, **kwargs})

    def to_python(self, value: Any) -> str:
        try:
            return self.tidy(value)
        except InputError as mistake:
            raise ValidationError(mistake.message) from None


class WhereField(_TidyTextField):
    tidy = staticmethod(lambda value: str(Where.parse(value)))


class AttributeNamesField(_TidyTextField):
    tidy = staticmethod(lambda value: ", ".join(attribute_names(value)))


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
    where = WhereField(
        help_text="Only devices with these attributes, such as site:north. Empty: every device."
    )

    schedule = models.ForeignKey(
        Schedule,
        models.PROTECT,
        null=True,
        blank=True,
        related_name="notifications",
        help_text="It sends only inside this. What is still open when it begins is sent then.",
    )
    after = DurationTextField(
        help_text="Send only if the event is still open and unacknowledged after this long."
    )
    repeat = DurationTextField(help_text="Send again this often, while it is open and unacknowledged.")
    unless_trigger = models.ForeignKey(
        Trigger,
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="+",
        verbose_name="unless open",
        help_text="Hold other events back while this trigger has an open event.",
    )
    unless_same = AttributeNamesField(
        "with the same", help_text="Only on devices that share this attribute with it, such as site."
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
    group_by = AttributeNamesField(help_text="One message for each value of these attributes, such as site.")
    group_for = DurationTextField(
        default=DEFAULT_GROUP_FOR,
        help_text=f"How long events gather into one message. With no Group by, the first {AT_ONCE} go at once.",
    )

    pace = models.JSONField(default=dict, blank=True, editable=False)
    groups = models.JSONField(default=dict, blank=True, editable=False)
    status_fields = ("pace", "groups")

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
        if self.pages and self.group_by:
            raise InputError(f"{self.service} gets one alert for each event. Group them there.", "group_by")

    @property
    def unless_open(self) -> dict[str, Any] | None:
        """As in a rules file."""
        trigger = self.unless_trigger
        return UnlessOpen(trigger.key, attribute_names(self.unless_same)).as_mapping() if trigger else None

    @unless_open.setter
    def unless_open(self, given: object) -> None:
        try:
            unless = UnlessOpen.parse(given)
            self.unless_trigger = find(Trigger, "key", unless.trigger) if unless else None
        except InputError as mistake:
            raise ValidationError({"unless_open": mistake.message}) from None
        self.unless_same = ", ".join(unless.same) if unless else ""

    def to_rule(self) -> NotificationRule:
        settings = ("on_fire", "on_end", "level", "after", "repeat", "title", "body", "timezone", "group_for")
        return NotificationRule(
            event_types=frozenset(row.name for row in self.event_types.all()) if self.pk else frozenset(),
            where=Where.parse(self.where),
            schedule=self.schedule.name if self.schedule else "",
            unless_open=UnlessOpen.parse(self.unless_open),
            group_by=attribute_names(self.group_by),
            **{name: getattr(self, name) for name in settings},
        )

    def to_route(self) -> Route:
        groups = {group: list(dues) for group, dues in self.groups.items()}
        return Route(self.pk, self.name, self.to_rule(), self.pages, Pace(**self.pace), groups)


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
    where = WhereField(help_text="Only devices with these attributes, such as site:north.")
    schedule = models.ForeignKey(
        Schedule,
        models.PROTECT,
        null=True,
        blank=True,
        related_name="mutes",
        help_text="It holds only inside this, such as a weekly service.",
    )
    start = models.DateTimeField("from", null=True, blank=True, help_text="Empty: now.")
    until = models.DateTimeField(
        null=True, blank=True, db_index=True, help_text="With a schedule, it may be empty."
    )
    reason = models.CharField(max_length=200, blank=True)

    may_be_over = False  # a rules file still applies once one of its mutes has run out

    class Meta:
        ordering = ["-until"]

    def __str__(self) -> str:
        return str(self.to_rule())

    def validate(self) -> None:
        self.to_rule().check()
        now, stored = timezone.now(), Mute.objects.filter(pk=self.pk)
        if "*" in self.device and not (stored.filter(device=self.device) or _is_known(self.device)):
            raise InputError(
                f'No device is named "{self.device}", and * is no wildcard. '
                "To mute several devices, choose them by an attribute with where, such as site:north.",
                "device",
            )
        if self.schedule and self.until and self.until > now and not self.may_be_over:
            times, start = self.schedule.to_times(), from_datetime(max(self.start or now, now))
            if not times.contains(start) and times.next_border(start) >= from_datetime(self.until):
                raise InputError(
                    f'The schedule "{self.schedule}" does not begin before this. For every week, leave it empty.',
                    "until",
                )
        if not self.until or self.until > now or self.may_be_over or stored.filter(until=self.until):
            return
        if not (stored | self.alike()).exclude(until__lte=now):  # which it would end
            raise InputError(
                f"{timezone.localtime(self.until):%Y-%m-%d %H:%M %Z} has passed, so this would mute nothing.",
                "until",
            )

    def after_save(self) -> None:
        self.alike().exclude(pk=self.pk).delete()

    def alike(self) -> "models.QuerySet[Mute]":
        """Those that it replaces."""
        names = ("trigger", "device", "where", "schedule", "start")
        return Mute.objects.filter(**{name: getattr(self, name) for name in names})

    def to_rule(self) -> MuteRule:
        return MuteRule(
            self.trigger.key if self.trigger else "",
            self.device,
            Where.parse(self.where),
            self.schedule.name if self.schedule else "",
            from_datetime(self.start) if self.start else None,
            from_datetime(self.until) if self.until else None,
            self.reason,
        )


class EventProgress(models.Model):
    """A `routing.Progress`. It has no foreign keys, which would slow storms and the deletion of events."""

    event_id = models.BigIntegerField()
    notification_id = models.BigIntegerField()
    waits = models.CharField(max_length=10, default="")
    due = models.BigIntegerField(null=True)  # nanoseconds
    held = models.TextField(null=True)
    group = models.TextField(default="")
    told = models.CharField(max_length=10, default="")
    history = models.TextField(default="")

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["event_id", "notification_id"], name="progress_by_event")
        ]
        indexes = [
            models.Index(
                fields=["due", "notification_id", "group"],
                condition=models.Q(due__isnull=False),
                name="progress_due",
            ),
            models.Index(
                fields=["notification_id", "held"],
                condition=models.Q(held__isnull=False),
                name="progress_held",
            ),
        ]

    def __str__(self) -> str:
        return f"notification {self.notification_id} of event {self.event_id}"


class OpenAlert(models.Model):
    """What an Alertmanager was last sent of an event. It is sent again and again, and resolved by these labels."""

    notification_id = models.BigIntegerField()
    event_id = models.BigIntegerField()
    alert = models.JSONField()

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["notification_id", "event_id"], name="open_alert_by_event")
        ]

    def __str__(self) -> str:
        return f"open alert of event {self.event_id}"


def find(model: Any, field: str, name: str) -> Any:
    """The row that a rule names, or None if it names none."""
    row = model.objects.filter(**{field: name}).first()
    if name and not row:
        hint = suggestion(name, model.objects.values_list(field, flat=True))
        raise InputError(f'there is no {model._meta.verbose_name} "{name}".{hint}', model._meta.model_name)
    return row


def _is_known(device: str) -> bool:
    return Device.objects.filter(name=device).exists() or Event.objects.filter(device=device).exists()


@receiver(pre_delete, sender=EventType)
def _switch_off_emptied(instance: EventType, **signal: Any) -> None:
    """With its last type gone, a notification would be for every event."""
    for notification in instance.notifications.filter(level=""):
        notification.event_types.remove(instance)  # now, in case its other types are being deleted too
        if not notification.event_types.exists():
            Notification.objects.filter(pk=notification.pk).update(is_active=False)
