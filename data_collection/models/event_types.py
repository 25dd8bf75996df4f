from django.db import models

from infrastructure.errors import InputError
from infrastructure.models.validated import RuleModel
from telemetry.models.durations import DurationTextField, read_duration
from telemetry.retention import check_retention

MAX_EVENT_TYPE_LENGTH = 200


class Level(models.TextChoices):
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"
    CRITICAL = "critical"


class EventType(RuleModel):
    name = models.CharField(max_length=MAX_EVENT_TYPE_LENGTH, unique=True)
    level = models.CharField(max_length=10, choices=Level, default=Level.INFO)
    description = models.TextField(blank=True)
    retention = DurationTextField(
        help_text="Its events are deleted this long after they arrived or ended, such as 90d. Empty: never."
    )

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def kept_for(self) -> int | None:
        """The retention as a length; None is for ever."""
        return read_duration(self, "retention") if self.retention else None

    def validate(self) -> None:
        check_retention(self.retention)

    def after_save(self) -> None:
        for trigger in self.triggers.all():
            trigger.keep_version()

    def validate_delete(self) -> None:
        if trigger := self.triggers.first():
            raise InputError(
                f'The event type "{self}" is used by trigger "{trigger.key}". Change that first.'
            )
        if self.events.exists():
            raise InputError(f'There are events of the type "{self}". Delete them first, or keep the type.')
