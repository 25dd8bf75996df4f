"""Dividing one engine's work among shards. Like the engine, it has no I/O and no clock.

Every shard is given every message, in the order of the bus, and keeps its share. Read `plan`, `share`, `regrouping`.
"""
