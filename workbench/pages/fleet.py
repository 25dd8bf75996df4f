"""Which devices there are, and when each was last heard."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from django.db.models import Q
from django.http import HttpRequest

from infrastructure.errors import InputError
from infrastructure.search import holding, words_of
from telemetry.models import Device, LastValues, Topic
from telemetry.models.devices import filter_where
from telemetry.models.last_values import LastHeard
from telemetry.where import Where

Heard = LastValues | LastHeard


def where_in(request: HttpRequest) -> tuple[Where, str]:
    """With the mistake in it, for which it chooses every device."""
    try:
        return Where.parse(request.GET.get("where")), ""
    except InputError as mistake:
        return Where(), mistake.message


def device_names(where: Where, search: str = "", topic: str = "") -> Any:
    """In order: those that were heard, and those that have settings. `search` is in names and attributes."""
    listed = filter_where(Device.objects.order_by(), where, "name")
    heard: list[Any] = [LastValues.objects.exclude(device=""), LastHeard.objects.all()]
    for word in words_of(search):
        having = Device.objects.filter(holding(word, ["name", "attributes"])).values("name")
        listed = listed.filter(name__in=having)
        heard = [rows.filter(holding(word, ["device"]) | Q(device__in=having)) for rows in heard]
    if topic:
        return (
            filter_where(heard[0], where)
            .filter(topic=topic)
            .values_list("device", flat=True)
            .order_by("device")
        )
    others = [] if where else [rows.values_list("device") for rows in heard]  # they have no attributes
    names = listed.values_list("name", flat=True)
    return (names.union(*others) if others else names).order_by("name")


def heard_by_device(names: Collection[str]) -> dict[str, list[Heard]]:
    """In order of topic, with those from before a device was retired, or a topic renamed or deleted."""
    # Naming the topics lets the database use its index on topic and device.
    now = LastValues.objects.filter(device__in=names, topic__in=Topic.objects.values("name"))
    rows: list[Heard] = [*LastHeard.objects.filter(device__in=names), *now.defer("values", "readings")]
    found = defaultdict(list)
    for (device, _), last in sorted({(last.device, last.topic): last for last in rows}.items()):
        found[device].append(last)
    return found
