from typing import Any

from django.db import models

from telemetry.errors import InputError
from telemetry.fields import LONGEST_FIELD
from telemetry.models.durations import DurationTextField, read_duration
from telemetry.models.validated import RuleModel
from telemetry.times import HOUR, MINUTE, SECOND, format_duration
from telemetry.topic_names import LONGEST_TOPIC, name_clash, pulsar_name, topic_name
from telemetry.topics import NO_FIELD, TopicSettings

DEFAULT_RETENTION = "30d"
_HARMLESS_LAG = 10 * SECOND


class Topic(RuleModel):
    name = models.CharField(max_length=LONGEST_TOPIC, unique=True, help_text="Such as /robot/status.")
    pulsar_name = models.CharField(
        "Pulsar name", max_length=LONGEST_TOPIC, unique=True, editable=False, blank=True
    )
    device_field = models.CharField(
        max_length=LONGEST_FIELD,
        blank=True,
        help_text='Names the device. Empty: found in the next message. "none": a shared topic.',
    )
    time_field = models.CharField(
        max_length=LONGEST_FIELD,
        blank=True,
        help_text='Holds the time. Empty: found in the next message. "none": the time of arrival.',
    )
    timezone = models.CharField(
        max_length=64,
        default="UTC",
        blank=True,
        help_text="For times that name no zone, such as Europe/Oslo.",
    )
    max_delay = DurationTextField(
        help_text="For devices that upload in batches: timers and windows wait this much longer, such as 1h."
    )
    retention = DurationTextField(
        default=DEFAULT_RETENTION, help_text="How long history keeps its messages. Empty: for ever."
    )

    messages = models.BigIntegerField(default=0, editable=False)
    late = models.BigIntegerField(default=0, editable=False)
    ahead = models.BigIntegerField(default=0, editable=False)
    rejected = models.BigIntegerField(default=0, editable=False)
    last_received = models.BigIntegerField(default=0, editable=False)
    longest_lag = models.BigIntegerField(default=0, editable=False)
    status_fields = ("messages", "late", "ahead", "rejected", "last_received", "longest_lag")

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def save(self, **kwargs: Any) -> None:
        if "name" in (kwargs.get("update_fields") or ()):
            kwargs["update_fields"] = {*kwargs["update_fields"], "pulsar_name"}
        super().save(**kwargs)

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
        self.timezone = self.timezone or "UTC"
        self.to_settings()
        read_duration(self, "retention")

    def to_settings(self) -> TopicSettings:
        max_delay = read_duration(self, "max_delay")
        return TopicSettings(self.name, self.device_field, self.time_field, self.timezone, max_delay)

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


def _field_name(text: str) -> str:
    return NO_FIELD if text.strip().lower() == NO_FIELD else text.strip()
