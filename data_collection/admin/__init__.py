from data_collection.admin import (
    condition_variables,
    event_deletions,
    event_types,
    events,
    poses,
    requested_data,
    trigger_versions,
    triggers,
)

__all__ = [
    "condition_variables",
    "event_deletions",
    "event_types",
    "events",
    "poses",
    "requested_data",
    "trigger_versions",
    "triggers",
]
