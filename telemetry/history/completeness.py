"""How far the shards' commits make a whole. Past that, one that is behind would pass for devices that are silent.

The cacher's models are found by name, as that app lies above this one.
"""

from django.apps import apps

from infrastructure.times import NEVER
from telemetry.bus.contract import MAIN_SHARD
from telemetry.bus.shards import all_committed_to


def is_split() -> bool:
    return apps.get_model("cacher", "Lease").objects.filter(pk__gt=MAIN_SHARD).exists()


def history_complete_before() -> int:
    """An arrival time. A cacher that is alone commits in order of arrival and leaves no gap, so then it is NEVER."""
    return max(all_committed_to(), 0) if is_split() else NEVER


def events_complete_before() -> int:
    """The event shard commits only when it has work, so its heartbeat says how far it is."""
    of_events = apps.get_model("cacher", "Heartbeat").objects.filter(pk__lt=MAIN_SHARD)
    return min([history_complete_before(), *of_events.values_list("read_up_to", flat=True)])
