from django.db import models

from telemetry.errors import InputError
from telemetry.models.validated import RuleModel

LONGEST_EVENT_TYPE = 200


class Level(models.TextChoices):
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"
    CRITICAL = "critical"


class EventType(RuleModel):
    name = models.CharField(max_length=LONGEST_EVENT_TYPE, unique=True)
    level = models.CharField(max_length=10, choices=Level, default=Level.INFO)
    description = models.TextField(blank=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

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
