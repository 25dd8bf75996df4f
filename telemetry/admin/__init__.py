from telemetry.admin import devices, schedules, topics

__all__ = ["devices", "schedules", "topics"]
