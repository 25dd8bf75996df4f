from telemetry.models.counters import Counter

__all__ = ["Counter"]
