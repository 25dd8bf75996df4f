"""A topic as InfluxDB would name it."""

from typing import NamedTuple

from streams.language.syntax import DEFAULT_RETENTION


class MeasurementName(NamedTuple):
    database: str
    retention: str
    measurement: str

    def __str__(self) -> str:
        return ".".join(self) if self.database else self.measurement


def measurement_name(topic: str) -> MeasurementName:
    """A topic with one slash is in no database, and keeps its whole name."""
    match topic[1:].split("/", 2):
        case [database, retention, measurement]:
            return MeasurementName(database, retention, measurement)
        case [database, measurement]:
            return MeasurementName(database, DEFAULT_RETENTION, measurement)
    return MeasurementName("", "", topic)
