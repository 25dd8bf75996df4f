"""Requirements as `apply` stores them, so that `export` gives back the whole rules file."""

from django.db import models

from workbench.verify.requirement import MAX_NAME_LENGTH


class Requirement(models.Model):
    name = models.CharField(max_length=MAX_NAME_LENGTH, unique=True)
    trigger = models.ForeignKey("data_collection.Trigger", models.CASCADE, related_name="requirements")
    at_least = models.PositiveIntegerField(null=True, blank=True)
    at_most = models.PositiveIntegerField(null=True, blank=True)
    min_time = models.BigIntegerField(null=True, blank=True, help_text="In nanoseconds.")
    max_time = models.BigIntegerField(null=True, blank=True, help_text="In nanoseconds.")
    description = models.TextField(blank=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.name
