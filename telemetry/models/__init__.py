from infrastructure.models.counters import Counter
from infrastructure.models.validated import RuleModel, ValidatedModel
from telemetry.models.census import Census
from telemetry.models.devices import Device
from telemetry.models.last_values import LastValues
from telemetry.models.rejected_messages import RejectedMessage
from telemetry.models.topics import Topic
from telemetry.models.zones import Zone

__all__ = [
    "Census",
    "Counter",
    "Device",
    "LastValues",
    "RejectedMessage",
    "RuleModel",
    "Topic",
    "ValidatedModel",
    "Zone",
]
