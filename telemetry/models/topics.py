from typing import Any

from django.db import models
from django.dispatch import receiver

from infrastructure.errors import InputError
from infrastructure.models.validated import RuleModel, changing_rules
from infrastructure.times import HOUR, MINUTE, SECOND, TIME_UNITS, format_duration
from telemetry.fields import MAX_FIELD_LENGTH
from telemetry.models.durations import DurationTextField, read_duration
from telemetry.models.last_values import LastHeard, LastValues
from telemetry.reading.formulas import parse_formulas
from telemetry.retention import check_retention
from telemetry.topic_names import MAX_TOPIC_LENGTH, name_clash, pulsar_name, topic_name
from telemetry.topics import NO_FIELD, ODDITIES, TopicSettings

DEFAULT_RETENTION = "30d"
_HARMLESS_LAG = 10 * SECOND


class Topic(RuleModel):
    name = models.CharField(max_length=MAX_TOPIC_LENGTH, unique=True, help_text="Such as /robot/status.")
    pulsar_name = models.CharField(
        "Pulsar name", max_length=MAX_TOPIC_LENGTH, unique=True, editable=False, blank=True
    )
    device_field = models.CharField(
        max_length=MAX_FIELD_LENGTH,
        blank=True,
        help_text='Names the device. Empty: found in the messages. "none": a shared topic.',
    )
    time_field = models.CharField(
        max_length=MAX_FIELD_LENGTH,
        blank=True,
        help_text='Holds the time. Empty: found in the messages. "none": the time of arrival.',
    )
    time_unit = models.CharField(
        max_length=2,
        blank=True,
        choices=[(unit, unit) for unit in TIME_UNITS],
        help_text="Only for a clock that counts from boot.",
    )
    timezone = models.CharField(
        max_length=64,
        blank=True,
        help_text="For times that name no zone, such as Europe/Oslo. Empty: UTC, or a device's own offset.",
    )
    each = models.CharField(
        max_length=MAX_FIELD_LENGTH,
        blank=True,
        help_text='For a message that holds many: the field with their list, or "*" if its keys are devices.',
    )
    fields = models.JSONField(
        "computed fields",
        default=dict,
        blank=True,
        help_text='Worked out for each new message, such as {"watts": "volts * amps"}.',
    )
    max_delay = DurationTextField(
        help_text="For devices that upload in batches: timers and windows wait this much longer, such as 1h."
    )
    retention = DurationTextField(
        default=DEFAULT_RETENTION, help_text="How long history keeps its messages. Empty: for ever."
    )
    # Made by its first message, and never saved by a user. On Pulsar it then needs no topic on the broker.
    is_learned = models.BooleanField(default=False, editable=False)
    # The settings whose "none" was stored by Tidegate itself. Evidence against them is a doubt.
    unconfirmed = models.JSONField(default=list, blank=True, editable=False)

    messages = models.BigIntegerField(default=0, editable=False)
    late = models.BigIntegerField(default=0, editable=False)
    ahead = models.BigIntegerField(default=0, editable=False)
    rejected = models.BigIntegerField(default=0, editable=False)
    untimed = models.BigIntegerField("no readable time", default=0, editable=False)
    corrected = models.BigIntegerField("time corrected", default=0, editable=False)
    uncomputed = models.BigIntegerField("formula failed", default=0, editable=False)
    last_received = models.BigIntegerField(default=0, editable=False)
    longest_lag = models.BigIntegerField(default=0, editable=False)
    # The latest of each of those counts.
    examples = models.JSONField(default=dict, blank=True, editable=False)
    # By setting: the fields that it may be.
    doubts = models.JSONField(default=dict, blank=True, editable=False)
    status_fields = ("messages", *ODDITIES, "last_received", "longest_lag", "examples", "doubts")

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def save(self, **kwargs: Any) -> None:
        self.is_learned = False
        if fields := kwargs.get("update_fields"):
            kwargs["update_fields"] = {*fields, "is_learned", *(["pulsar_name"] if "name" in fields else [])}
        with changing_rules():
            before = Topic.objects.filter(pk=self.pk).first()
            super().save(**kwargs)
            if before and before.pulsar_name != self.pulsar_name:  # its traffic stays under the old name
                before.keep_last_heard()
                fresh = Topic()
                Topic.objects.filter(pk=self.pk).update(
                    **{name: getattr(fresh, name) for name in self.status_fields}
                )

    def keep_last_heard(self) -> None:
        LastHeard.keep(LastValues.objects.all(), {self.name: self.device_field})

    def validate(self) -> None:
        try:
            self.name = topic_name(self.name)
        except InputError as mistake:
            raise mistake.under("name") from None
        self.pulsar_name = pulsar_name(self.name)
        other = Topic.objects.filter(pulsar_name=self.pulsar_name).exclude(pk=self.pk).first()
        if other and other.name == self.name:
            raise InputError(f'The topic "{self.name}" exists already. Change that one.', "name")
        if other:
            raise InputError(name_clash(self.name, other.name), "name")
        self.device_field, self.time_field = _field_name(self.device_field), _field_name(self.time_field)
        self.unconfirmed = [setting for setting in self.unconfirmed if getattr(self, setting) == NO_FIELD]
        self.to_settings().check_formulas()
        if not Topic.objects.filter(
            pk=self.pk, retention=self.retention
        ).exists():  # a stored one keeps working
            check_retention(self.retention)

    def to_settings(self) -> TopicSettings:
        fields, max_delay = (self.device_field, self.time_field), read_duration(self, "max_delay")
        return TopicSettings(
            self.name,
            *fields,
            self.timezone,
            max_delay,
            self.time_unit,
            self.each.strip(),
            tuple(self.unconfirmed),
            parse_formulas(self.fields),
        )

    @property
    def open_doubts(self) -> dict[str, list[str]]:
        """Those that no user has settled since."""
        undecided = {setting for setting in self.doubts if not getattr(self, setting)} | set(self.unconfirmed)
        return {setting: fields for setting, fields in self.doubts.items() if setting in undecided}

    def settle(self, setting: str, field: str) -> None:
        setattr(self, setting, field)
        self.unconfirmed = [other for other in self.unconfirmed if other != setting]
        self.save()

    @property
    def kept_for(self) -> int | None:
        """The retention as a length; None is for ever."""
        return read_duration(self, "retention") if self.retention else None

    @property
    def suggested_max_delay(self) -> str:
        """The longest lag seen, rounded up with a tenth to spare; empty if `max_delay` covers it."""
        if self.longest_lag <= max(_HARMLESS_LAG, read_duration(self, "max_delay")):
            return ""
        needed = self.longest_lag + self.longest_lag // 10
        step = HOUR if needed > 3 * HOUR else MINUTE if needed > 3 * MINUTE else 10 * SECOND
        return format_duration(-(-needed // step) * step)


@receiver(models.signals.pre_delete, sender=Topic)
def _deleted(instance: Topic, **_: Any) -> None:
    instance.keep_last_heard()


def _field_name(text: str) -> str:
    return NO_FIELD if text.strip().lower() == NO_FIELD else text.strip()


REJECTIONS_KEPT = 1000
MAX_EXCERPT_LENGTH = 2000


class RejectedMessage(models.Model):
    """One of the latest messages that could not be used. Its topic counts them all."""

    topic = models.CharField(max_length=MAX_TOPIC_LENGTH)
    received = models.DateTimeField()
    reason = models.TextField()
    payload = models.TextField(blank=True)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"A message on {self.topic}"
