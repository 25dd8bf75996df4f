"""What the name of a field says: that it holds the device or the time, and in which unit or zone."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from datetime import UTC, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from telemetry.devices import device_name
from telemetry.fields import MAX_FIELD_LENGTH
from telemetry.messages import Payload

# Spelled exactly so, these come before all others.
DEVICE_FIELDS = ("device", "device_id", "deviceId", "robot", "robot_id", "sensor_id", "asset_id", "assetId")
TIME_FIELDS = ("time", "timestamp", "ts", "stamp", "header.stamp", "datetime", "date")
# In any spelling, and at any depth. `id`, `name`, `host` and `serial` are too often something else.
OTHER_DEVICE_FIELDS = (
    *("entity_id", "dev_eui", "device_eui", "dev_id", "device_name", "robot_name", "vehicle_id", "drone_id"),
    *("machine_id", "meter_id", "station_id", "thing_name", "imei", "series"),
)
OTHER_TIME_FIELDS = (
    *(
        "event_time",
        "device_time",
        "fix_time",
        "measured_at",
        "observed_at",
        "recorded_at",
        "sampled_at",
        "tst",
    ),
    *("time_fired", "last_updated", "last_changed", "last_seen", "received_at", "published_at", "created_at"),
    *("epoch", "unix_time", "utc", "local_time"),
)
MAX_DEPTH = 6
MAX_FIELDS_SEARCHED = 2000

_WORD_BREAKS = re.compile(r"[\s_-]+")
_OWNERS = ("device", "robot", "vehicle", "asset")
_OWN_NAMES = ("id", "name", "friendlyname")  # inside one of those
# A platform's envelope names the device and the time better than what it passes on inside these.
_CONTENTS = {"attributes", "object", "decodedpayload", "oldstate", "fromstate", "previous"}
_UNITS = {"s": "s", "sec": "s", "secs": "s", "seconds": "s", "ms": "ms", "msec": "ms", "millis": "ms"}
_UNITS |= {"us": "us", "μs": "us", "usec": "us", "micros": "us", "ns": "ns", "nsec": "ns", "nanos": "ns"}
_UNITS |= {"milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}
_LAST_WORD = re.compile(r"(.+?)(?:[\s_/(\[-]+(?:in )?([^\W_]+)[)\]]?|(?<=[a-z])([A-Z][A-Za-z]*))")
_ZONE = re.compile(
    r"(?:(?<![a-z])(?:utc|gmt)|(?-i:UTC|Utc|GMT))(?: ?([-+−])([0-9]{1,2}):?([0-9]{2})?)?(?![a-z0-9])"
    r"|(?-i:([A-Z][a-z]+(?:/[A-Z][A-Za-z_]+)+))",
    re.IGNORECASE,
)
# Those that have one meaning, with their hours from UTC. CST and IST have several.
_ABBREVIATIONS: dict[str, int | str] = {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8}
_ABBREVIATIONS |= {"PDT": -7, "AKST": -9, "AKDT": -8, "HST": -10, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2}
_ABBREVIATIONS |= {"EET": 2, "EEST": 3, "JST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
_ABBREVIATIONS |= {"EST/EDT": "America/New_York", "CST/CDT": "America/Chicago", "MST/MDT": "America/Denver"}
_ABBREVIATIONS |= {"PST/PDT": "America/Los_Angeles", "CET/CEST": "Europe/Berlin", "GMT/BST": "Europe/London"}
_ABBREVIATION = re.compile(rf"[(\[]({'|'.join(_ABBREVIATIONS)})[)\]]")


@lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """The same for `Device ID`, `device_id` and `deviceId`."""
    return _WORD_BREAKS.sub("", unicodedata.normalize("NFKC", name).casefold())


_DEVICE_NAMES = list(dict.fromkeys(map(folded, (*DEVICE_FIELDS, *OTHER_DEVICE_FIELDS))))
_TIME_NAMES = list(dict.fromkeys(map(folded, (*TIME_FIELDS, *OTHER_TIME_FIELDS))))


def fields_in(payload: Payload) -> Iterator[tuple[str, Any]]:
    """Each path and its value, the shallowest first. Lists are not looked into."""
    level, left = [("", payload)], MAX_FIELDS_SEARCHED
    for _ in range(MAX_DEPTH):
        below = []
        for prefix, found in level:
            for key, value in found.items():
                if (left := left - 1) < 0:
                    return
                # No path leads there, or no setting could hold it.
                if (prefix and "." in key) or not key.isprintable() or len(prefix + key) > MAX_FIELD_LENGTH:
                    continue
                yield prefix + key, value
                if type(value) is dict and "." not in key:
                    below.append((f"{prefix}{key}.", value))
        level = below


@lru_cache(maxsize=4096)
def device_rank(path: str) -> tuple[bool, int, int] | None:
    """Lower for a likelier name of the device. None if it is no usual one."""
    *parents, name = path.split(".")
    if name in DEVICE_FIELDS:
        return _is_content(parents), _depth(parents), DEVICE_FIELDS.index(name)
    if folded(name) in _DEVICE_NAMES:
        return True, _depth(parents), _DEVICE_NAMES.index(folded(name))
    if parents and folded(parents[-1]) in _OWNERS and folded(name) in _OWN_NAMES:
        return True, _depth(parents), len(_DEVICE_NAMES) + _OWN_NAMES.index(folded(name))
    return None


@lru_cache(maxsize=4096)
def time_rank(path: str) -> tuple[bool, int, int] | None:
    """Lower for a likelier name of the time. None if it is no usual one."""
    if path in TIME_FIELDS:
        return False, 0, TIME_FIELDS.index(path)
    *parents, name = path.split(".")
    bare, unit = _split_unit(_ZONE.sub("", _ABBREVIATION.sub("", name)).strip(" ,()[]_") or name)
    bare = folded(bare).removeprefix("@")
    if bare in _TIME_NAMES:
        return True, _depth(parents), _TIME_NAMES.index(bare)
    return (
        (True, _depth(parents), len(_TIME_NAMES)) if unit and bare in ("t", "timeboot", "timeunix") else None
    )


def _is_content(parents: list[str]) -> bool:
    return not _CONTENTS.isdisjoint(map(folded, parents))


def _depth(parents: list[str]) -> int:
    return len(parents) + MAX_DEPTH * _is_content(parents)


def find_device_field(payload: Payload) -> str | None:
    """The field that names the device, if it has a usual name."""
    found = dict(fields_in(payload))
    named = (path for path, value in found.items() if device_rank(path) and device_name(value))
    # Beside Telegraf's `tags.host`, a `device` may be a sensor or only a disk. Their values must tell.
    named = (path for path in named if f"{path.rpartition('.')[0]}.host" not in found)
    return min(named, key=lambda path: device_rank(path) or (), default=None)


def usual_time_fields(paths: Iterable[str]) -> list[str]:
    """Those that have a usual name for a time, the likeliest first."""
    return sorted(filter(time_rank, paths), key=lambda path: time_rank(path) or ())


def unit_in_name(name: str) -> str:
    """Of a time: `us` for `TimeUS`, `ms` for `t_ms`, `s` for `time [s]`. Empty if it has none."""
    return _split_unit(name)[1]


def _split_unit(name: str) -> tuple[str, str]:
    found = _LAST_WORD.fullmatch(name)
    unit = _UNITS.get(folded(found[2] or found[3]), "") if found else ""
    return (found[1], unit) if found and unit else (name, "")


def zone_in_name(name: str) -> tzinfo | None:
    """As in `Date Time, GMT-05:00`, `time_utc` or `Time (Europe/Oslo)`."""
    found = _ZONE.search(name)
    if short := _ABBREVIATION.search(name):
        known = _ABBREVIATIONS[short[1]]
        return ZoneInfo(known) if isinstance(known, str) else timezone(timedelta(hours=known))
    if not found:
        return None
    sign, hours, minutes, region = found.groups()
    try:
        if region:
            return ZoneInfo(region)
        offset = timedelta(hours=int(hours or 0), minutes=int(minutes or 0))
        return timezone(offset if sign == "+" else -offset) if offset else UTC
    except (KeyError, ValueError, OSError):
        return None
