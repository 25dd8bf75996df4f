from django.db import models
from django.utils import timezone

from telemetry.models.authors import LONGEST_AUTHOR


class TriggerVersion(models.Model):
    """A trigger as it once was. It outlives the trigger, as the events that name it do."""

    trigger = models.ForeignKey("Trigger", models.SET_NULL, null=True, related_name="versions")
    trigger_key = models.CharField(max_length=100)
    version = models.PositiveIntegerField()
    definition = models.JSONField()
    changed_by = models.CharField(max_length=LONGEST_AUTHOR, blank=True)
    changed_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(fields=["trigger_key", "version"], name="one_row_per_trigger_version")
        ]

    def __str__(self) -> str:
        return f"{self.trigger_key}, version {self.version}"
