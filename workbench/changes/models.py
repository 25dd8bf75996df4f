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
