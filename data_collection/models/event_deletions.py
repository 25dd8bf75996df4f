"""Pending work on many events. `data_collection/deleting.py` does it."""

from typing import Any

from django.db import connection, models
from django.dispatch import receiver
from django.utils import timezone

from data_collection.models.triggers import Trigger
from infrastructure.models.validated import MAX_AUTHOR_LENGTH


class EventDeletion(models.Model):
    """A request to delete the events that some filters select. It stays as the record of who asked."""

    class State(models.TextChoices):
        RUNNING = "running"
        DONE = "done"
        CANCELLED = "cancelled"

    filters = models.JSONField()  # as the list of events takes them
    through = models.BigIntegerField()  # an event's id; later events were not meant
    expected = models.BigIntegerField()
    requested_by = models.CharField(max_length=MAX_AUTHOR_LENGTH)
    requested_at = models.DateTimeField(default=timezone.now)

    state = models.CharField(max_length=10, choices=State, default=State.RUNNING)
    position = models.BigIntegerField()  # the id up to which it is done
    deleted = models.BigIntegerField(default=0)
    finished_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        default_permissions = ("view",)  # whoever may delete an event may ask for and cancel one of these

    def __str__(self) -> str:
        return f"Event deletion {self.pk}"

    def cancel(self) -> None:
        running = EventDeletion.objects.filter(pk=self.pk, state=self.State.RUNNING)
        running.update(state=self.State.CANCELLED, finished_at=timezone.now())
        self.refresh_from_db()


class DeletedTrigger(models.Model):
    """A trigger that is gone, and whose id some events still hold."""

    id = models.BigIntegerField(primary_key=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"deleted trigger {self.pk}"


# Plain SQL, because the ORM would hold the lock for seconds while `apply` prunes thousands.
_NOTE_IF_NAMED = """
    INSERT INTO data_collection_deletedtrigger (id)
    SELECT trigger_id FROM data_collection_event WHERE trigger_id = %s LIMIT 1 ON CONFLICT DO NOTHING
"""


@receiver(models.signals.pre_delete, sender=Trigger)
def _unlink_events_later(instance: Trigger, **_: Any) -> None:
    with connection.cursor() as cursor:
        cursor.execute(_NOTE_IF_NAMED, [instance.pk])
