from typing import Any

from django.db import models
from django.utils import timezone

from data_collection.models.requested_data import shown_destination
from infrastructure.models.validated import MAX_AUTHOR_LENGTH


class TriggerVersion(models.Model):
    """A trigger as it once was. It outlives the trigger, as the events that name it do."""

    trigger = models.ForeignKey("Trigger", models.SET_NULL, null=True, related_name="versions")
    trigger_key = models.CharField(max_length=100)
    version = models.PositiveIntegerField()
    definition = models.JSONField()
    changed_by = models.CharField(max_length=MAX_AUTHOR_LENGTH, blank=True)
    changed_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(fields=["trigger_key", "version"], name="one_row_per_trigger_version")
        ]

    def __str__(self) -> str:
        return f"{self.trigger_key}, version {self.version}"

    @property
    def shown_definition(self) -> dict[str, Any]:
        requested = [
            data | {"destination_url": shown_destination(data["destination_url"])}
            for data in self.definition["requested_data"]
        ]
        return self.definition | {"requested_data": requested}
