"""Pages show times, and read typed ones, in the user's zone. Addresses, the API and commands stay in UTC.

The browser names the zone in a cookie (pages/zone.js), and it is Django's current zone while a page is made.
"""

import re
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from django.http import HttpRequest, HttpResponseRedirect
from django.utils import timezone

from infrastructure.errors import InputError
from infrastructure.times import from_datetime, parse_duration, parse_time, read_time, to_datetime, to_iso

COOKIE = "tidegate_zone"
TYPED = "typed-"  # a GET form names its box `typed-at`, and the address then gets `at`, in UTC
_CLOCK = re.compile(r"(?:(today|yesterday) +)?([0-9]{1,2}:[0-9:.]{2,12})", re.IGNORECASE)
_LONG_UNIT = re.compile(r"(?<=[0-9 ][wdhms])(eeks?|ays?|ours?|rs?|inutes?|ins|econds?|ecs?)\b")


def show_pages_in_user_zone(respond: Callable[[HttpRequest], Any]) -> Callable[[HttpRequest], Any]:
    def middleware(request: HttpRequest) -> Any:
        if not request.path.startswith("/admin/"):
            return respond(request)
        with timezone.override(_zone_named(request.COOKIES.get(COOKIE, "UTC"))):
            if request.method == "GET" and any(name.startswith(TYPED) for name in request.GET):
                return HttpResponseRedirect(_address_in_utc(request))
            return respond(request)

    return middleware


def _zone_named(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return UTC


def _address_in_utc(request: HttpRequest) -> str:
    """What needs no zone, such as `10m ago`, and what is a slip, are left for the page to read or refuse."""
    query = request.GET.copy()
    for name, text in request.GET.items():
        if name.startswith(TYPED):
            del query[name]
            moment = _in_zone(str(text), timezone.get_current_timezone())
            query[name.removeprefix(TYPED)] = str(text) if moment is None else to_iso(moment)
    return f"?{query.urlencode(safe='/:')}"


def parse_typed_time(text: str) -> int:
    """From a box that is posted."""
    return parse_moment(text, timezone.get_current_timezone())


def parse_moment(text: str, zone: tzinfo = UTC) -> int:
    """A time as people type it: `2026-01-05 10:00`, `05:30`, `yesterday 23:00`, `10m ago`, `10m` or `now`."""
    if (moment := _in_zone(text, zone)) is not None:
        return moment
    words = _LONG_UNIT.sub("", text.strip().lower().removesuffix("ago").strip())
    try:
        return time.time_ns() - (0 if words == "now" else parse_duration(words))
    except InputError:
        advice = "Write it as 2026-01-05 10:00, 05:30, 10m ago or now."
        raise InputError(f'"{text[:100]}" is not a time. {advice}') from None


def _in_zone(text: str, zone: tzinfo) -> int | None:
    """A time of day alone is the last one that has come."""
    if not (clock := _CLOCK.fullmatch(text.strip())):
        return read_time(text, zone)
    day, now = (clock[1] or "").lower(), datetime.now(zone)
    hours, rest = clock[2].split(":", 1)
    today, yesterday = (
        read_time(f"{now.date() - timedelta(days)} {hours:0>2}:{rest}", zone) for days in (0, 1)
    )
    is_past = today is not None and today <= from_datetime(now)
    return today if day == "today" or (is_past and not day) else yesterday


def local_time(moment: int | datetime, fraction: bool = False) -> str:
    """Such as `2026-01-05 10:00:00`. In the hour that clocks repeat, its offset follows."""
    local = timezone.localtime(to_datetime(moment) if isinstance(moment, int) else moment)
    decimals = f".{local:%f}".rstrip("0.") if fraction else ""
    is_repeated = local.utcoffset() != local.replace(fold=1 - local.fold).utcoffset()
    return f"{local:%Y-%m-%d %H:%M:%S}{decimals}{local.isoformat()[-6:] * is_repeated}"


def as_typed(text: str) -> str:
    """A time from an address, for the box in which it is typed."""
    try:
        return local_time(parse_time(text), fraction=True)
    except InputError:
        return text
