"""Several cachers commit their events at once, so a lower id can appear after a higher one."""

from django.db.models import BigIntegerField, Subquery
from django.db.models.functions import Coalesce

from data_collection.models.events import EventQuerySet
from infrastructure.models.counters import FIRST_UNCOMMITTED_ID, Counter
from infrastructure.times import NEVER


def committed_in_order(events: EventQuerySet) -> EventQuerySet:
    """Those below which no id can still appear. It is one statement, so the limit and the events are of one moment."""
    first = (
        Counter.objects.filter(name__startswith=FIRST_UNCOMMITTED_ID).order_by("value").values("value")[:1]
    )
    return events.filter(id__lt=Coalesce(Subquery(first), NEVER, output_field=BigIntegerField()))
