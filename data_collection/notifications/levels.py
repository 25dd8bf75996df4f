"""The levels of event types, for code that runs with no database."""

LEVELS = ("info", "warning", "error", "critical")  # rising
