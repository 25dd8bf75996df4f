from collections.abc import Iterable
from typing import Any, TypeVar

import orjson
from django.db import models
from django.db.models.functions import Cast
from django.dispatch import Signal

from infrastructure.bulk import any_of
from infrastructure.errors import InputError
from infrastructure.models.validated import RuleModel
from telemetry.devices import MAX_DEVICE_LENGTH, DeviceSettings, device_name
from telemetry.topic_names import topic_name
from telemetry.where import Where

# Each receiver returns the attributes that its rules read, so that a column may spell one in another case.
attributes_in_use = Signal()
Rows = TypeVar("Rows", bound="models.QuerySet[Any, Any]")


class Device(RuleModel):
    """A device needs a row only to have attributes, to be expected, or to be retired."""

    name = models.CharField(max_length=MAX_DEVICE_LENGTH, unique=True, help_text="As its messages spell it.")
    attributes = models.JSONField(
        default=dict,
        blank=True,
        help_text='Such as {"max_temp": 4}, which a variable reads as $DEVICE$.max_temp.',
    )
    expected_on = models.JSONField(
        default=list, blank=True, help_text="Topics on which it counts as silent even if it was never heard."
    )
    retired = models.BooleanField(default=False, help_text="Ends its open events and drops its state.")

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def validate(self) -> None:
        if device_name(self.name) is None:
            raise InputError(f"{self.name!r} cannot name a device. Use printable characters.", "name")
        if not isinstance(self.attributes, dict):
            raise InputError('Attributes are an object, such as {"max_temp": 4}.', "attributes")
        topics = [self.expected_on] if isinstance(self.expected_on, str) else self.expected_on
        if not isinstance(topics, list | tuple) or not all(isinstance(topic, str) for topic in topics):
            raise InputError('This is a list of topics, such as ["/robot/status"].', "expected_on")
        try:
            self.expected_on = list(dict.fromkeys(map(topic_name, topics)))
        except InputError as mistake:
            raise mistake.under("expected_on") from None

    def to_settings(self) -> DeviceSettings:
        return DeviceSettings(self.name, self.attributes, tuple(self.expected_on), self.retired)


def load_devices() -> tuple[DeviceSettings, ...]:
    rows = Device.objects.values_list("name", "attributes", "expected_on", "retired")
    return tuple(
        DeviceSettings(name, values, tuple(topics), retired) for name, values, topics, retired in rows
    )


def devices_where(where: Where) -> list[str]:
    """The names of the listed devices that match."""
    rows = Device.objects.order_by().values_list("name", "attributes")
    return [name for name, attributes in rows if where.matches(attributes)]


def filter_where(rows: Rows, where: Where, column: str = "device") -> Rows:
    """The rows whose `column` names a device that matches. An empty choice leaves them all."""
    return rows.filter(**{f"{column}__in": any_of(devices_where(where))}) if where else rows


def attributes_of(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """By device, for those that are listed. Django's own reading of JSON would take three times as long."""
    rows = Device.objects.filter(name__in=any_of(sorted(names))).order_by()
    return {
        name: orjson.loads(text)
        for name, text in rows.values_list("name", Cast("attributes", models.TextField()))
    }
