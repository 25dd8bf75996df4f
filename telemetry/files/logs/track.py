"""Where a log's vehicle went."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from telemetry.fields import read_column
from telemetry.files.logs.log import Log
from telemetry.files.options import Target
from telemetry.topics import TopicSettings


class TrackFields(NamedTuple):
    source: str  # a topic, or a type
    east: str
    north: str
    degrees: float = 0  # in one unit of the fields; 0 if they are metres


# The first that has positions is the track.
TRACK_FIELDS = (
    TrackFields("/vehicle_global_position", "lon", "lat", 1),
    TrackFields("/vehicle_gps_position", "longitude_deg", "latitude_deg", 1),
    TrackFields("/vehicle_gps_position", "lon", "lat", 1e-7),
    TrackFields("/POS", "Lng", "Lat", 1),
    TrackFields("/GPS", "Lng", "Lat", 1),
    TrackFields("/GLOBAL_POSITION_INT", "lon", "lat", 1e-7),
    TrackFields("/track", "lon", "lat", 1),
    TrackFields("sensor_msgs/msg/NavSatFix", "longitude", "latitude", 1),
    TrackFields("foxglove.LocationFix", "longitude", "latitude", 1),
    TrackFields("/vehicle_local_position", "y", "x"),
    TrackFields("/LOCAL_POSITION_NED", "y", "x"),
    TrackFields("/XKF1", "PE", "PN"),
    TrackFields("nav_msgs/msg/Odometry", "pose.pose.position.x", "pose.pose.position.y"),
    TrackFields(
        "geometry_msgs/msg/PoseWithCovarianceStamped", "pose.pose.position.x", "pose.pose.position.y"
    ),
    TrackFields("geometry_msgs/msg/PoseStamped", "pose.position.x", "pose.position.y"),
)


@dataclass(frozen=True, slots=True)
class Track:
    topic: str
    fields: TrackFields
    points: list[tuple[int, float, float]]  # time, east, north: in degrees if `is_geographic`, else in metres

    @property
    def is_geographic(self) -> bool:
        return bool(self.fields.degrees)


def find_track(types: dict[str, str], open_for: Callable[[dict[str, Target]], Log]) -> Track | None:
    """`types` is by topic. Of several topics of one type, the one with the most positions is taken."""
    found = [
        (fields, topic)
        for fields in TRACK_FIELDS
        for topic in types
        if fields.source in (topic, types[topic])
    ]
    paths = {
        topic: {path for fields, own in found if own == topic for path in fields[1:3]} for _, topic in found
    }
    if not paths:
        return None
    log = open_for({topic: Target(TopicSettings(topic), frozenset(own)) for topic, own in paths.items()})
    tracks = [Track(topic, fields, []) for fields, topic in found]
    for batch in (batch for source in log.sources() for rows in source() for batch in rows.plain_batches()):
        for track in (track for track in tracks if track.topic == batch.topic):
            scale = track.fields.degrees or 1
            columns = (read_column(batch.payloads, path) for path in track.fields[1:3])
            for time, east, north in zip(batch.received_each(), *columns, strict=True):
                if _is_position(east, north):
                    track.points.append((time, east * scale, north * scale))
    best = min(
        tracks, key=lambda track: (not track.points, TRACK_FIELDS.index(track.fields), -len(track.points))
    )
    best.points.sort()
    return best if best.points else None


def _is_position(east: object, north: object) -> bool:
    """With no fix, an autopilot sends zeros."""
    numbers = isinstance(east, int | float) and isinstance(north, int | float)
    return numbers and math.isfinite(east + north) and bool(east or north)  # type: ignore[operator]
