"""Apache Pulsar as the bus."""

from telemetry.bus.pulsar.bus import PulsarBus

__all__ = ["PulsarBus"]
