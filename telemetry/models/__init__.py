from infrastructure.models.counters import Counter
from infrastructure.models.validated import RuleModel, ValidatedModel
from telemetry.models.devices import Device
from telemetry.models.last_values import Census, LastValues
from telemetry.models.schedules import Schedule
from telemetry.models.topics import RejectedMessage, Topic
from telemetry.models.zones import Zone

__all__ = [
    "Census",
    "Counter",
    "Device",
    "LastValues",
    "RejectedMessage",
    "RuleModel",
    "Schedule",
    "Topic",
    "ValidatedModel",
    "Zone",
]
