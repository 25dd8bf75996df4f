from django.db.models import Case, Count, Q, QuerySet, Value, When
from django.db.models.lookups import Exact

from data_collection.models import Event
from data_collection.models.event_types import Level
from data_collection.models.events import EVENT_LEVEL, still_open
from workbench.pages.parts import Context

MAX_SHOWN = 10
_SEVERITY = Case(
    *(When(Exact(EVENT_LEVEL, level), then=Value(rank)) for rank, level in enumerate(Level.values))
)


def open_events(events: QuerySet[Event]) -> Context:
    """Those that nobody has acknowledged come first, then the gravest, then the newest."""
    events = still_open(events)
    waits = Q(acknowledged_at=None)
    counts = events.aggregate(open_count=Count("id"), waiting_count=Count("id", filter=waits))
    in_order = events.order_by(Case(When(waits, then=0), default=1), _SEVERITY.desc(), "-fired_datetime")
    return {"open_events": list(in_order.select_related("event_type")[:MAX_SHOWN]), **counts}
