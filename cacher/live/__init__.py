"""The live loop: from the bus, through the engine, into one transaction."""

from cacher.live.loop import Cacher

__all__ = ["Cacher"]
