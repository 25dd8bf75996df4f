"""Keeps made-up messages apart from real ones."""

from collections.abc import Iterable
from itertools import islice

from telemetry.errors import InputError
from telemetry.models import LastValues, Topic

_NAMES_A_QUERY = 5000


def check_not_real(devices: Iterable[str]) -> None:
    """A device is real once a message that no generator made up has named it."""
    # Naming the topics lets the database use its index on topic and device.
    heard = LastValues.objects.filter(simulated=False, topic__in=Topic.objects.values("name"))
    names = iter(devices)
    while some := list(islice(names, _NAMES_A_QUERY)):
        if real := heard.filter(device__in=some).values_list("device", "topic").first():
            raise InputError(
                f'"{real[0]}" is a real device, heard on {real[1]}. Made-up messages would mix with its own, '
                "so give the simulated device another name."
            )


def has_real_messages(topic: str) -> bool:
    return LastValues.objects.filter(topic=topic, simulated=False).exists()
