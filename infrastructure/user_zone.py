"""Pages show times, and read typed ones, in the user's zone. Addresses, the API and commands stay in UTC.

The browser names the zone in a cookie (pages/zone.js), and it is Django's current zone while a page is made.
"""

from collections.abc import Callable
from datetime import UTC, datetime, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from django.http import HttpRequest, HttpResponseRedirect
from django.utils import timezone

from infrastructure.errors import InputError
from infrastructure.times import parse_time, read_time, to_datetime, to_iso

COOKIE = "tidegate_zone"
TYPED = "typed-"  # a GET form names its box `typed-at`, and the address then gets `at`, in UTC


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
    """What is no time, such as `10m` or a slip, is left for the page to read or refuse."""
    query = request.GET.copy()
    for name, text in request.GET.items():
        if name.startswith(TYPED):
            del query[name]
            moment = read_time(text, timezone.get_current_timezone())
            query[name.removeprefix(TYPED)] = str(text) if moment is None else to_iso(moment)
    return f"?{query.urlencode(safe='/:')}"


def parse_typed_time(text: str) -> int:
    return parse_time(text, timezone.get_current_timezone())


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
