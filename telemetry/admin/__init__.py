from telemetry.admin import devices, topics

__all__ = ["devices", "topics"]
