"""Tidegate's Django apps. Each may have urls.py, admin.py, jobs.py, deliveries.py and commands."""

TIDEGATE_APPS = [
    "tidegate",
    "workbench",
    "workbench.boards",
    "workbench.changes",
    "workbench.trials",
    "workbench.verify",
    "cacher",
    "gateways",
    "gateways.mqtt",
    "data_collection",
    "data_collection.notifications",
    "streams",
    "streams.influx",
    "generators",
    "generators.assets",
    "telemetry",
    "telemetry.history",
    "infrastructure",
    "infrastructure.access",
    "infrastructure.outbox",
]
