from data_collection.models.condition_variables import ConditionVariable
from data_collection.models.event_deletions import DeletedTrigger, EventDeletion
from data_collection.models.event_types import EventType
from data_collection.models.events import Event
from data_collection.models.poses import Pose, PoseSource
from data_collection.models.requested_data import RequestedData
from data_collection.models.trials import Campaign, LogEvent, Scenario, Trial
from data_collection.models.trigger_versions import TriggerVersion
from data_collection.models.triggers import Trigger

__all__ = [
    "Campaign",
    "ConditionVariable",
    "DeletedTrigger",
    "Event",
    "EventDeletion",
    "EventType",
    "LogEvent",
    "Pose",
    "PoseSource",
    "RequestedData",
    "Scenario",
    "Trial",
    "Trigger",
    "TriggerVersion",
]
