"""Tidegate's Django apps. Each may have urls.py, admin.py, jobs.py, deliveries.py and commands."""

TIDEGATE_APPS = [
    "workbench",
    "workbench.changes",
    "cacher",
    "data_collection",
    "data_collection.notifications",
    "streams",
    "streams.influx",
    "generators",
    "generators.assets",
    "telemetry",
    "telemetry.access",
    "telemetry.history",
    "telemetry.mqtt",
    "telemetry.outbox",
]
