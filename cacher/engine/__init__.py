"""The one engine. It has no I/O and no clock: it takes messages and the time, and returns effects."""

from cacher.engine.contract import Effects, Rules
from cacher.engine.engine import Engine

__all__ = ["Effects", "Engine", "Rules"]
