from data_collection.admin import (
    event_deletions,
    event_types,
    events,
    poses,
    trigger_parts,
    trigger_versions,
    triggers,
)

__all__ = [
    "event_deletions",
    "event_types",
    "events",
    "poses",
    "trigger_parts",
    "trigger_versions",
    "triggers",
]
