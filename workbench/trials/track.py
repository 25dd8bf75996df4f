"""Where the vehicle of a live trial went: by its messages in history, or else by its poses."""

from collections.abc import Collection, Iterator

import polars as pl
from django.db.models import Count

from data_collection.models import Pose, Trial
from infrastructure.times import from_datetime, to_datetime
from telemetry.cache.latest import latest_of
from telemetry.fields import read_field
from telemetry.files.logs.track import TRACK_FIELDS, Track, TrackFields
from telemetry.history.columns import column, scan
from telemetry.models import LastValues, Topic
from telemetry.values import number_in
from workbench.pages.fields import field_rows
from workbench.pages.tracks import position_fields
from workbench.verify import results
from workbench.verify.charting import MAX_TRACK_POINTS, drawn_track

MAX_DEVICES = 20
MAX_SOURCES = 500  # pairs of a topic and a device that are searched for a position


def live_track(trial: Trial, run: results.Run, devices: Collection[str | None]) -> results.Track | None:
    """Of one of `devices`, those that the rules heard. The source is chosen as in a log."""
    names = sorted(filter(None, devices))[:MAX_DEVICES]
    for _, device, topic, fields in sorted(_sources(names)):
        if points := _points(topic, device or None, fields, run):
            return drawn_track(Track(f"{topic} of {device}" if device else topic, fields, points), run)
    poses = trial.own(Pose.objects.filter(timestamp__lte=to_datetime(run.end)), "timestamp")
    if not (entity := poses.values_list("entity").annotate(n=Count("id")).order_by("-n", "entity").first()):
        return None
    rows = poses.filter(entity=entity[0]).order_by("timestamp").values_list("timestamp", "lon", "lat")
    points = [(from_datetime(at), lon, lat) for at, lon, lat in rows]
    return drawn_track(
        Track(f"the poses of {entity[0] or 'the trial'}", TrackFields("", "lon", "lat", 1), points), run
    )


def _sources(devices: list[str]) -> Iterator[tuple[int, str, str, TrackFields]]:
    """Each with its rank. History knows no message's type, so for ROS the fields alone tell."""
    heard = LastValues.objects.filter(device__in=["", *devices], topic__in=Topic.objects.values("name"))
    for topic, device in heard.values_list("topic", "device")[:MAX_SOURCES]:
        for last in latest_of(topic, [device]):
            known = list(TRACK_FIELDS)
            if found := position_fields([row.path for row in field_rows({}, [], last.values)]):
                known.append(TrackFields(topic, found[1], found[0], 1))
            for rank, fields in enumerate(known):
                fits = fields.source == topic or not fields.source.startswith("/")
                if fits and all(number_in(read_field(last.values, path)) is not None for path in fields[1:3]):
                    yield rank, device, topic, fields
                    break


def _points(
    topic: str, device: str | None, fields: TrackFields, run: results.Run
) -> list[tuple[int, float, float]]:
    east, north, scale = pl.col("east"), pl.col("north"), fields.degrees or 1
    # With no fix, a receiver sends zeros.
    is_place = (east + north).is_finite() & ((east != 0) | (north != 0))
    if fields.degrees:
        is_place &= (north.abs() <= 90) & (east.abs() <= 360)
    step = (run.end - run.start) // MAX_TRACK_POINTS + 1
    points = []
    for frame in scan(topic, fields[1:3], run.start, run.end, [device]):
        places = frame.select("time", east=column(fields.east) * scale, north=column(fields.north) * scale)
        points += (
            places.filter(is_place).sort("time").filter((pl.col("time") // step).is_last_distinct()).rows()
        )
    return points
