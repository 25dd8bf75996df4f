from django.db import models
from django.utils import timezone

from infrastructure.models.validated import MAX_AUTHOR_LENGTH


class RuleChange(models.Model):
    class Action(models.TextChoices):
        ADDED = "added"
        CHANGED = "changed"
        DELETED = "deleted"

    at = models.DateTimeField(default=timezone.now)
    author = models.CharField(max_length=MAX_AUTHOR_LENGTH, blank=True)
    action = models.CharField(max_length=10, choices=Action)
    model = models.CharField(max_length=100)  # such as "streams.stream"
    rule_id = models.BigIntegerField(null=True)  # None if it is about many
    name = models.TextField()
    details = models.TextField(blank=True)  # a line for each setting that changed

    class Meta:
        ordering = ["-id"]
        default_permissions = ["view"]
        indexes = [models.Index(fields=["model", "rule_id", "id"], name="changes_of_a_rule")]

    def __str__(self) -> str:
        return f"{self.name}, {self.action}"


class PastSettings(models.Model):
    """A device, zone or schedule as it was until a change, for replays of that time."""

    model = models.CharField(max_length=100)
    name = models.TextField()
    until = models.DateTimeField(db_index=True)
    settings = models.TextField()  # JSON; null if there was none of that name

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.name}, until {self.until}"
