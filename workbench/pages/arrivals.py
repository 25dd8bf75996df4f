from telemetry.history.reading import sender
from telemetry.history.recent import arrivals

__all__ = ["arrivals", "sender"]
