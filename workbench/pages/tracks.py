"""Where devices were in a period, from their messages and their poses, for a map."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from data_collection.models import Event, Pose
from infrastructure.times import from_datetime, to_datetime
from streams.models import Stream
from telemetry.cache.latest import latest_of
from telemetry.fields import read_field
from telemetry.history.recent import newest_of
from telemetry.messages import Payload
from telemetry.models import LastValues
from telemetry.values import as_number
from workbench.charts import Marker, Shade
from workbench.pages.field_chart import MAX_DEVICES
from workbench.pages.fields import field_rows
from workbench.pages.fleet import heard_by_device
from workbench.pages.period import Period
from workbench.pages.pose_map import Position, Track, map_of, stored_zones
from workbench.pages.timeline import marks, timeline_of

MAX_PLACES = 2_000  # of all tracks together, besides those of events; and of poses
MAX_ON_MAP = 200  # devices. Those past MAX_DEVICES have their last place, and no track.
MAX_TOPICS_SEARCHED = 30
SEEING_MAPS = ("data_collection.view_pose", "telemetry.view_zone")
_LONGITUDES = {"lat": ("lon", "lng", "long"), "latitude": ("longitude",)}

Source = tuple[str, tuple[str, str]]  # a topic, and its fields for latitude and longitude


def position_fields(paths: Sequence[str]) -> tuple[str, str] | None:
    """A latitude with a longitude beside it, such as `gps.lat` and `gps.lon`."""
    spelled = {path.lower(): path for path in paths}
    for lower, path in spelled.items():
        parent, dot, name = lower.rpartition(".")
        for partner in _LONGITUDES.get(name, ()):
            if longitude := spelled.get(parent + dot + partner):
                return path, longitude
    return None


def place_in(payload: Payload, fields: tuple[str, str], time: int) -> Position | None:
    lat, lon = (as_number(read_field(payload, field)) for field in fields)
    is_place = type(lat) in (int, float) and type(lon) in (int, float) and _is_fix(lat, lon)
    return Position(time, lat, lon) if is_place else None


def _is_fix(lat: Any, lon: Any) -> Any:
    """For numbers or columns. Receivers say 0, 0 until they have a fix."""
    return (abs(lat) <= 90) & (abs(lon) <= 360) & ((lat != 0) | (lon != 0))


def map_for(
    devices: Sequence[str] | None, period: Period, colours: dict[str, int], with_events: bool = True
) -> dict[str, Any] | None:
    """None if no device has a place. Those that have `colours` in the page's charts get tracks first."""
    names = list(dict.fromkeys([*colours, *(devices_heard() if devices is None else devices)]))[:MAX_ON_MAP]
    sources, last_places = _reported(names)
    poses = _poses(names, period)
    placed = [name for name in names if name in sources or name in poses]
    followed = placed[:MAX_DEVICES]
    events = timeline_of(Event.objects.filter(device__in=followed), period).events if with_events else []
    marked = {
        name: marks((one for one in events if one.device == name), len(followed) > 1) for name in followed
    }
    lines: dict[str, list[Position]] = {}
    for source in {sources[name] for name in followed if name in sources}:
        moments = {name: _moments(*marked[name]) for name in followed if sources.get(name) == source}
        lines |= _lines(source, moments, period, MAX_PLACES // len(followed))
    colours, tracks = dict(colours), []
    for name in placed:
        last = last_places.get(name)
        line = lines.get(name) or ([last] if last and last.time <= period.end else [])
        if name in followed:
            colour = colours.setdefault(name, len(colours))
            tracks.append(Track(name, colour, line, poses.get(name, []), *marked[name]))
        else:
            tracks.append(Track(name, None, line, poses.get(name, [])[-1:]))
    tracks = [track for track in tracks if track.line or track.poses]
    return map_of(stored_zones(), tracks) if tracks else None


def devices_heard() -> Iterable[str]:
    names = LastValues.objects.exclude(device="").order_by("device").values_list("device", flat=True)
    return names.distinct()[:MAX_ON_MAP]


def _reported(names: list[str]) -> tuple[dict[str, Source], dict[str, Position]]:
    """For each device, the first topic on which it gives its place, and where it last said that it was."""
    heard = defaultdict(list)
    for name, rows in heard_by_device(names).items():
        for row in rows:
            heard[row.topic].append(name)
    derived = set(Stream.objects.values_list("target", flat=True))
    sources: dict[str, Source] = {}
    places = {}
    for topic in sorted(heard, key=lambda topic: (topic in derived, topic))[:MAX_TOPICS_SEARCHED]:
        wanted = [name for name in heard[topic] if name not in sources]
        said = {last.device: (last.values, last.time) for last in latest_of(topic, wanted)}
        said |= {one.device: (one.payload, one.time) for one in newest_of(topic, set(wanted) - said.keys())}
        for device, (values, time) in said.items():
            paths = [row.path for row in field_rows({}, [], values)]
            if device and (fields := position_fields(paths)):
                sources[device] = topic, fields
                if place := place_in(values, fields, time):
                    places[device] = place
    return sources, places


def _poses(names: list[str], period: Period) -> dict[str, list[Position]]:
    """The newest of the period, oldest first. A device that is alone has at least its last before."""
    columns = ("entity", "timestamp", "lat", "lon", "heading")
    earlier = Pose.objects.filter(entity__in=names, timestamp__lte=to_datetime(period.end))
    earlier = earlier.order_by("-timestamp")
    rows = list(earlier.filter(timestamp__gte=to_datetime(period.start)).values_list(*columns)[:MAX_PLACES])
    if not rows and len(names) == 1:
        rows = list(earlier.values_list(*columns)[:1])
    poses = defaultdict(list)
    for name, at, *place in reversed(rows):
        poses[name].append(Position(from_datetime(at), *place))
    return poses


def _moments(shades: list[Shade], markers: list[Marker]) -> list[int]:
    return [at for one in shades for at in (one.start, one.end) if at] + [one.at for one in markers]


def _lines(
    source: Source, moments: dict[str, list[int]], period: Period, most: int
) -> dict[str, list[Position]]:
    """By device: its places thinned evenly to `most`, but with the very ones at which it was at its `moments`."""
    import polars as pl  # only where it is used

    from telemetry.history.columns import column, scan

    topic, fields = source
    kept: dict[str, pl.DataFrame] = {}
    for frame in scan(topic, fields, period.start, period.end + 1, list(moments), ["device"]):
        fixes = frame.select("device", "time", lat=column(fields[0]), lon=column(fields[1]))
        for (device,), own in (
            fixes.filter(_is_fix(pl.col("lat"), pl.col("lon"))).sort("time").group_by("device")
        ):
            name = str(device)
            earlier = [kept[name]] if name in kept else []
            count = earlier[0]["index"][-1] + 1 if earlier else 0  # the last is always kept
            reached = own["time"].search_sorted(pl.Series(moments[name], dtype=pl.Int64), side="right")
            is_needed = pl.col("index").is_in([count + past - 1 for past in (*reached, len(own)) if past])
            own = own.with_row_index(offset=count).with_columns(is_needed=is_needed)
            stride = (
                1 << ((count + len(own) - 1) // most).bit_length()
            )  # it doubles, so earlier thinning holds
            kept[name] = pl.concat([*earlier, own]).filter(
                pl.col("is_needed") | (pl.col("index") % stride == 0)
            )
    return {
        name: [Position(*row) for row in own.select("time", "lat", "lon").rows()]
        for name, own in kept.items()
    }
