from contextlib import suppress
from typing import Any

from django.db import models
from django.dispatch import receiver

from data_collection.models.trigger_parts import TriggerPart
from data_collection.trigger_rule import parse_variable
from infrastructure.errors import InputError
from telemetry.fields import DEVICE, FieldRef
from telemetry.models.devices import attributes_in_use


class ConditionVariable(TriggerPart):
    name = models.CharField(max_length=200, blank=True, help_text="A label. Empty: the variable's own name.")
    description = models.TextField(blank=True)
    variable = models.CharField(
        max_length=600, help_text="name : /topic.field, such as volts : /robot/status.battery.volts"
    )

    class Meta:
        ordering = ["name", "id"]

    def __str__(self) -> str:
        return self.variable

    def validate(self) -> None:
        name, _ = self.to_variable()
        self.name = self.name or name[:200]
        self.check_triggers("condition_variables")

    def validate_delete(self) -> None:
        self.check_triggers("condition_variables", deleted=True)

    def to_variable(self) -> tuple[str, FieldRef]:
        try:
            return parse_variable(self.variable)
        except InputError as mistake:
            raise mistake.under("variable") from None


@receiver(attributes_in_use)
def _attributes_read(**_: Any) -> list[str]:
    attributes = []
    for row in ConditionVariable.objects.filter(variable__contains=DEVICE):
        with suppress(InputError):
            attributes.append(row.to_variable()[1].field)
    return attributes
