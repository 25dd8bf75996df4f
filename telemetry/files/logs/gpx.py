"""GPX tracks."""

import re
from collections.abc import Iterator
from datetime import UTC
from typing import Any

import gpxpy

from infrastructure.times import from_datetime
from telemetry.files.logs.log import CUT_OFF, Log, Message
from telemetry.values import as_number

TOPIC = "/track"
_OPTIONAL = ("elevation", "speed", "course", "satellites", "horizontal_dilution", "vertical_dilution")


class Gpx(Log):
    def open(self) -> None:
        text = "".join(self.file.pieces())
        if "<!ENTITY" in text:
            raise self.file.error("This GPX file defines XML entities, which are not read. Export it again.")
        if not re.search(r"</gpx\s*>", text[-4096:]):
            self.note(CUT_OFF)
            text = "".join(text.rpartition("</trkpt>")[:2]) + "</trkseg></trk></gpx>"
        points = list(gpxpy.parse(text).walk(only_points=True))
        self.points = [(_time(point), point) for point in points if point.time]
        if not self.points:
            raise self.file.error("This GPX file has no track points with a time. A planned route has none.")
        if untimed := len(points) - len(self.points):
            self.note(f"Left out {untimed:,} of the points, which have no time.")
        self.start = min(time for time, _ in self.points)
        self.end = max(time for time, _ in self.points)
        self.declare(TOPIC)

    def messages(self) -> Iterator[Message]:
        for time, point in self.points:
            payload = {"lat": point.latitude, "lon": point.longitude}
            payload |= {name: value for name in _OPTIONAL if (value := getattr(point, name)) is not None}
            for element in (inner for extension in point.extensions for inner in extension.iter()):
                if isinstance(element.tag, str) and (text := (element.text or "").strip()):
                    payload.setdefault(element.tag.rpartition("}")[2], as_number(text))
            yield time, TOPIC, payload


def _time(point: Any) -> int:
    return from_datetime(point.time if point.time.tzinfo else point.time.replace(tzinfo=UTC))
