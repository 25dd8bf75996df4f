"""Keeps made-up messages apart from real ones."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from infrastructure.errors import InputError
from telemetry.models import LastValues, Topic

_NAMES_A_QUERY = 5000


def check_not_real(devices: Iterable[str]) -> None:
    """A device is real once a message that no generator made up has named it."""
    # Naming the topics lets the database use its index on topic and device.
    if real := _first_real(Topic.objects.values("name"), devices):
        raise InputError(
            f'"{real[0]}" is a real device, heard on {real[1]}. Made-up messages would mix with its own, '
            "so give the simulated device another name."
        )


def check_not_reporting(devices_by_topic: Mapping[str, Sequence[str]]) -> None:
    for topic, devices in devices_by_topic.items():
        if real := _first_real([topic], devices):
            who = f'"{real[0]}"' if real[0] else "A device"
            raise InputError(
                f"{who} really reports on {topic}, where made-up values would replace its own. "
                "Give the generator a topic of its own."
            )


def _first_real(topics: Iterable[object], devices: Iterable[str]) -> tuple[str, str] | None:
    heard = LastValues.objects.filter(simulated=False, topic__in=topics)
    names = iter(devices)
    while some := list(islice(names, _NAMES_A_QUERY)):
        if real := heard.filter(device__in=some).values_list("device", "topic").first():
            return real
    return None


def has_real_messages(topic: str) -> bool:
    return LastValues.objects.filter(topic=topic, simulated=False).exists()
