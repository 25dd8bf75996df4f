"""A rule for the public machine_temperature.csv, and its events as found without any of Tidegate's code."""

import csv
from datetime import datetime, timedelta

RULES = """
triggers:
  - {key: cold, variables: {value: /machine.value}, condition: value < 50, hold: 30m, clear: value > 60}
"""


def expected_events(path):
    """Each as its start, fired and end."""
    with path.open() as file:
        rows = [
            (datetime.fromisoformat(f"{row['timestamp']}Z"), float(row["value"]))
            for row in csv.DictReader(file)
        ]
    events, since, is_open = [], None, False
    for time, value in sorted(rows, key=lambda row: row[0]):
        if since and not is_open and time >= since + timedelta(minutes=30):
            events.append([since, since + timedelta(minutes=30), None])
            is_open = True
        if is_open:
            if value > 60:
                events[-1][2], since, is_open = time, None, False
        else:
            since = (since or time) if value < 50 else None
    assert len(events) > 1
    return events


def moments(event, *keys):
    return [event[key] and datetime.fromisoformat(event[key]) for key in keys]
