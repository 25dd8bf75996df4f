from telemetry.admin import devices, last_values, rejected_messages, topics, zones

__all__ = ["devices", "last_values", "rejected_messages", "topics", "zones"]
