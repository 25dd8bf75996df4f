"""The stored requirements, which judge trials."""

from dataclasses import fields

from django.db import models

from infrastructure.models.validated import RuleModel
from workbench.verify.requirement import MAX_NAME_LENGTH, RequirementRule


class Requirement(RuleModel):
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

    def validate(self) -> None:
        self.to_rule().check_trigger(self.trigger.to_rule())

    def to_rule(self) -> RequirementRule:
        settings = {field.name: getattr(self, field.name) for field in fields(RequirementRule)}
        settings["trigger"] = self.trigger.key
        return RequirementRule(**settings)
