"""A message may name its event's type, but that never lowers the level that the trigger gives."""

from collections import defaultdict
from collections.abc import Sequence

from data_collection.effects import EventOpened
from data_collection.models import Event, Trigger
from data_collection.models.event_types import Level

_IDS_IN_A_QUERY = 10_000


def keep_trigger_levels(events: Sequence[EventOpened]) -> None:
    if not events:
        return
    triggers = Trigger.objects.filter(
        key__in={event.trigger for event in events}, event_type__level__in=Level.values[1:]
    )
    rows = triggers.order_by().values_list("key", "event_type__name", "event_type__level")
    types = {key: (name, level) for key, name, level in rows}
    retyped = defaultdict(list)
    for event in events:
        if (own := types.get(event.trigger)) and own[0] != event.event_type:
            retyped[own[1]].append(event.id)
    for level, ids in retyped.items():
        for first in range(0, len(ids), _IDS_IN_A_QUERY):
            Event.objects.filter(id__in=ids[first : first + _IDS_IN_A_QUERY]).update(min_level=level)
