"""Checks that warn before a limit is reached."""

import shutil
import time
from datetime import timedelta

import orjson
from django.conf import settings
from django.db.models import Count
from django.utils import timezone

from cacher.models import StateRecord
from data_collection.firing import limits
from data_collection.models import Event, Trigger
from telemetry import capacity
from telemetry.bus.log import SPARE_DISK
from telemetry.models import Census
from workbench.health.finding import Finding

LOW_DISK = 2**30
NEARLY_FULL = 0.8
STORM_EVENTS = 10_000
STORM_WITHIN = timedelta(minutes=10)


def check_disk() -> Finding:
    home = settings.TIDEGATE_HOME
    free = shutil.disk_usage(next(folder for folder in (home, *home.parents) if folder.exists())).free
    text = f"{free >> 20:,} MB free for {home}"
    if free > LOW_DISK:
        return Finding(True, text)
    return Finding(False, text, "Make room, or shorten retention.", is_warning=free > SPARE_DISK)


def check_devices() -> Finding:
    census = Census.objects.order_by("-devices").first()  # each shard has the limits to itself
    if census is None:
        return Finding(True, "none yet")
    fewer_devices = (
        f"If the device field of {census.fullest} is something else, such as a request's id, correct it. "
        "That forgets the topic's devices. Otherwise retire devices, or delete topics."
    )
    fewer_topics = "Name the device in a field, not in the topic, and delete the topics that you do not need."
    shares = [
        (census.devices_on_fullest, capacity.MAX_DEVICES, f"devices on {census.fullest}", fewer_devices),
        (census.devices, capacity.MAX_DEVICES_IN_ALL, "devices on all topics together", fewer_devices),
        (census.topics, capacity.MAX_TOPICS, "topics", fewer_topics),
    ]
    count, most, what, fix = max(shares, key=lambda share: share[0] / share[1])
    if count < NEARLY_FULL * most:
        return Finding(True, f"{census}{', in the fullest shard' * (Census.objects.count() > 1)}")
    outcome = "Messages of new ones are refused." if count >= most else f"The limit is {most:,}."
    return Finding(False, f"There are {count:,} {what}. {outcome}", fix, is_warning=True)


def check_events() -> Finding:
    return _spent_quota() or _storm()


def _spent_quota() -> Finding | None:
    for key, used in StateRecord.objects.filter(section="quota").values_list("key", "value"):
        version = limits.spent_version(orjson.loads(used), time.time_ns())
        if version is not None and Trigger.objects.filter(key=key, version=version).exists():
            return Finding(
                False,
                f'"{key}" has fired {limits.MAX_IN_A_DAY:,} times today, the limit. It rests until midnight UTC.',
                "Give it `fire: once` or a cooldown, and it fires again at once. History keeps its messages.",
                is_warning=True,
            )
    return None


def _storm() -> Finding:
    """By default events never expire, so a trigger that fires for every message fills the disk."""
    first = Event.objects.order_by("-id").values("id")[STORM_EVENTS - 1 : STORM_EVENTS]  # ids have gaps
    oldest = Event.objects.filter(id=first).values_list("received_datetime", flat=True).first()
    if oldest is None or timezone.now() - oldest > STORM_WITHIN:
        return Finding(True, "no storm")
    triggers = Event.objects.filter(id__gte=first).values_list("trigger_key")
    key, count = triggers.annotate(count=Count("id")).order_by("-count")[0]
    return Finding(
        False,
        f"The last {STORM_EVENTS:,} events came within {STORM_WITHIN.seconds // 60} minutes, "
        f'and "{key}" made {count:,} of them.',
        "They take disk space. If they are not meant, give the trigger `fire: once` or a cooldown, "
        'then filter the list of events and press "Delete these".',
        is_warning=True,
    )
