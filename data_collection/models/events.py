from collections.abc import Iterable
from contextlib import suppress
from copy import deepcopy
from datetime import datetime
from typing import Any, Self

from django.core.exceptions import ObjectDoesNotExist
from django.db import models, transaction
from django.db.models import Case, Max, Min, Q, Value, When
from django.db.models.fields.related_descriptors import ForwardManyToOneDescriptor
from django.utils import timezone

from data_collection.effects import EndReason
from data_collection.models.event_types import EventType, Level
from data_collection.models.trials import named_trial
from data_collection.models.trigger_versions import TriggerVersion
from data_collection.models.triggers import Trigger
from infrastructure.errors import InputError
from infrastructure.models.counters import LAST_EVENT_ID, Counter
from infrastructure.models.validated import MAX_AUTHOR_LENGTH, ValidatedModel
from infrastructure.times import parse_time, to_datetime
from infrastructure.value_text import pairs_text
from telemetry.devices import MAX_DEVICE_LENGTH

EVENT_EDITS = "event edits"  # a counter, by which a list that is followed live knows that it is out of date
END_REASONS = {
    EndReason.CLEARED.value: "The condition cleared",
    EndReason.HEARD.value: "The device was heard again",
    EndReason.RETRACTED.value: "It was retracted",
    EndReason.TRIGGER_CHANGED.value: "The trigger, or a zone or schedule of it, was changed",
    EndReason.TRIGGER_OFF.value: "The trigger was switched off",
    EndReason.TRIGGER_DELETED.value: "The trigger was deleted",
    EndReason.DEVICE_CHANGED.value: "A device's settings were changed",
    EndReason.DEVICE_RETIRED.value: "The device was retired",
    EndReason.TOPIC_CHANGED.value: "The topic's devices are told apart in a new way",
    EndReason.BY_HAND.value: "It was ended by hand",
    EndReason.CLOCK_RESET.value: "Tidegate's clock was reset",
}

# `Event.level`, for queries.
EVENT_LEVEL = Case(
    *(
        When(Q(event_type__level=level) | Q(min_level=level), then=Value(level))
        for level in reversed(Level.values)
    )
)


class EventQuerySet(models.QuerySet["Event"]):
    def bulk_create(self, objs: Iterable[Any], *args: Any, **kwargs: Any) -> list[Any]:
        events = list(objs)
        with transaction.atomic():
            _give_ids(events)
            for event in events:
                event.fill_defaults()
            return super().bulk_create(events, *args, **kwargs)

    def of_level(self, level: str) -> Self:
        """By the types' ids, since with a join the database reads every event to find a rare level."""
        rank, types = Level.values.index(level), EventType.objects
        chosen = Q(event_type__in=list(types.filter(level=level))) & ~Q(
            min_level__in=Level.values[rank + 1 :]
        )
        if Event.objects.filter(min_level=level).exists():  # an OR costs the order of the index
            chosen |= Q(min_level=level, event_type__in=list(types.filter(level__in=Level.values[:rank])))
        return self.filter(chosen)

    def of_trigger(self, key: str) -> Self:
        """With those that it fired under an earlier key, and without those of another that once had this one."""
        chosen, versions = Q(trigger_key=key), TriggerVersion.objects.order_by()
        if trigger := Trigger.objects.filter(key=key).first():
            namesakes = versions.filter(trigger_key=key, trigger__isnull=False).exclude(trigger=trigger)
            if others := set(namesakes.values_list("trigger", flat=True)):
                chosen &= ~Q(trigger__in=others)
            if versions.filter(trigger=trigger).exclude(trigger_key=key).exists():
                chosen |= Q(trigger=trigger)  # an OR costs the order of the index
        return self.filter(chosen)

    def during(self, start: datetime, end: datetime) -> Self:
        """Those that were going on at some moment of that time."""
        reaching = Q(fired_datetime__gte=start) | Q(end_datetime__gte=start) | Q(is_open=True)
        return self.filter(reaching, start_datetime__lte=end)

    def fired_since(self, moment: datetime) -> Self:
        return self._fired(fired_datetime__gte=moment)

    def fired_before(self, moment: datetime) -> Self:
        return self._fired(fired_datetime__lt=moment)

    def _fired(self, **when: datetime) -> Self:
        """Lists go by id. Knowing the ids' range, from the index on time, they skip the rest of the table."""
        ids = Event.objects.filter(**when).aggregate(first=Min("id"), last=Max("id"))
        return (
            self.filter(id__range=(ids["first"], ids["last"]), **when)
            if ids["last"] is not None
            else self.none()
        )

    def acknowledge(self, by: object) -> int:
        """Returns how many were not acknowledged before."""
        waiting = self.filter(acknowledged_at=None)
        count = waiting.update(acknowledged_by=str(by)[:MAX_AUTHOR_LENGTH], acknowledged_at=timezone.now())
        Counter.add(EVENT_EDITS)
        return count


class _NoneIfDeleted(ForwardManyToOneDescriptor):
    def get_object(self, instance: Any) -> Any:
        with suppress(ObjectDoesNotExist):
            return super().get_object(instance)
        return None


class OutlivingForeignKey(models.ForeignKey):
    """SET_NULL, but by the worker: to update millions of rows with the deletion would hold up every commit."""

    forward_related_accessor_class = _NoneIfDeleted

    def validate(self, value: Any, model_instance: Any) -> None:
        if value != model_instance._as_stored.get(self.attname):
            super().validate(value, model_instance)


class Event(ValidatedModel):
    # Given by the engine, so that `$EVENT$` and chained triggers can name an event before it is stored.
    id = models.BigIntegerField(primary_key=True, editable=False, blank=True)
    event_type = models.ForeignKey(EventType, models.PROTECT, related_name="events", db_index=False)
    # Set by the trigger's `levels`, or if a message named a type below the trigger's own.
    min_level = models.CharField(max_length=10, choices=Level, null=True, blank=True, editable=False)
    # Each with its `level`, `time` and `values`, and the `acknowledged_by` and `acknowledged_at` that it cleared.
    rises = models.JSONField(null=True, blank=True, editable=False)
    trigger = OutlivingForeignKey(
        Trigger, models.DO_NOTHING, db_constraint=False, null=True, blank=True, related_name="events"
    )
    trigger_key = models.CharField(max_length=100, blank=True, editable=False)
    rule_version = models.PositiveIntegerField(null=True, blank=True, editable=False)
    device = models.CharField(max_length=MAX_DEVICE_LENGTH, blank=True)  # empty if all its topics are shared

    start_datetime = models.DateTimeField("start", blank=True, help_text="Empty: when it fired.")
    fired_datetime = models.DateTimeField("fired", blank=True, help_text="Empty: the start, or now.")
    end_datetime = models.DateTimeField("end", null=True, blank=True)
    end_reason = models.CharField(
        "why it ended", max_length=20, choices=END_REASONS, null=True, blank=True, editable=False
    )
    received_datetime = models.DateTimeField("arrived", default=timezone.now, editable=False)
    is_open = models.BooleanField(
        "open", default=False, help_text="It is going on. Giving it an end closes it."
    )
    retracted = models.BooleanField(default=False, editable=False)
    late = models.BooleanField(default=False, editable=False)  # found in readings that came late

    metadata = models.JSONField(default=dict, blank=True)
    values = models.JSONField(default=dict, blank=True, editable=False)

    simulated = models.BooleanField(default=False, editable=False)
    origin_generator = models.CharField(max_length=200, blank=True, editable=False)
    origin_version = models.BigIntegerField(null=True, blank=True, editable=False)
    origin_run = models.BigIntegerField(null=True, blank=True, editable=False)
    origin_deliver = models.BooleanField(default=False, editable=False)  # it notifies, even if simulated

    acknowledged_by = models.CharField(max_length=MAX_AUTHOR_LENGTH, blank=True, editable=False)
    acknowledged_at = models.DateTimeField(null=True, blank=True, editable=False)
    note = models.TextField(blank=True)
    trial = named_trial("events")

    objects = EventQuerySet.as_manager()
    _as_stored: dict[str, Any] = {}

    class Meta:
        ordering = ["-id"]
        indexes = [
            models.Index(fields=["trigger_key", "id"], name="event_by_trigger_key"),
            models.Index(fields=["device", "id"], name="event_by_device"),
            models.Index(fields=["event_type", "id"], name="event_by_type"),
            models.Index(fields=["fired_datetime"], name="event_by_fired"),
            models.Index(fields=["id"], condition=Q(is_open=True), name="event_open"),
            models.Index(fields=["trial", "id"], condition=Q(trial__isnull=False), name="event_by_trial"),
            models.Index(
                fields=["min_level", "id"], condition=Q(min_level__isnull=False), name="event_by_min_level"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.event_type} on {self.device}" if self.device else str(self.event_type)

    def save(self, **kwargs: Any) -> None:
        with transaction.atomic():
            self.full_clean()  # first, so that a refused event takes no id
            if self._state.adding or self.pk is None:
                _give_ids([self])
                self._state.adding = True
            elif self._as_stored and kwargs.get("update_fields") is None:
                # Only what changed: adding a note must not undo an end that the cacher has just written.
                now = self._snapshot()
                kwargs["update_fields"] = [
                    name for name in now if now[name] != self._as_stored.get(name, ...)
                ]
                Counter.add(EVENT_EDITS)
            super().save(**kwargs)
        self._as_stored = self._snapshot()

    @property
    def level(self) -> str:
        return max(self.event_type.level, self.min_level or Level.INFO.value, key=Level.values.index)

    def read_rises(self) -> list[dict[str, Any]]:
        """For a page."""
        return [
            rise | {"time": to_datetime(parse_time(rise["time"])), "values": pairs_text(rise["values"])}
            for rise in self.rises or ()
        ]

    def fired_by(self) -> "models.QuerySet[TriggerVersion]":
        """One version, or none for an event that was entered by hand."""
        return TriggerVersion.objects.filter(trigger_key=self.trigger_key, version=self.rule_version or 0)

    @classmethod
    def from_db(cls, *args: Any, **kwargs: Any) -> Self:
        event = super().from_db(*args, **kwargs)
        event._as_stored = event._snapshot()
        return event

    def refresh_from_db(self, using: Any = None, fields: Any = None, *args: Any, **kwargs: Any) -> None:
        super().refresh_from_db(using, fields, *args, **kwargs)
        fresh = {name: value for name, value in self._snapshot().items() if not fields or name in fields}
        self._as_stored = self._as_stored | fresh

    def validate(self) -> None:
        self.fill_defaults()
        if not isinstance(self.metadata, dict):
            raise InputError('Metadata is an object, such as {"where": "dock"}.', "metadata")
        if self.end_datetime and self.end_datetime < self.fired_datetime:
            raise InputError("An event cannot end before it fired.", "end_datetime")

    def fill_defaults(self) -> None:
        self.fired_datetime = self.fired_datetime or self.start_datetime or timezone.now()
        self.start_datetime = self.start_datetime or self.fired_datetime
        self.is_open = self.is_open and not self.end_datetime
        was = self._as_stored
        if self.is_open:
            self.end_reason = None
        elif not self.end_reason and (
            was.get("is_open") or (self.end_datetime and not was.get("end_datetime"))
        ):
            self.end_reason = EndReason.BY_HAND.value
        moved = self._as_stored.get("trigger_id", self.trigger_id) != self.trigger_id
        if (moved or not self.trigger_key) and self.trigger:
            self.trigger_key, self.rule_version = self.trigger.key, self.trigger.version

    def _snapshot(self) -> dict[str, Any]:
        names = (field.attname for field in self._meta.concrete_fields)
        loaded = {name: self.__dict__[name] for name in names if name in self.__dict__}
        return {name: deepcopy(value) if type(value) is dict else value for name, value in loaded.items()}


def still_open(events: models.QuerySet[Event]) -> models.QuerySet[Event]:
    """By their ids, or SQLite would choose the index on devices, and read every closed event too."""
    return events.filter(id__in=Event.objects.filter(is_open=True).values("id"))


def _give_ids(events: list[Event]) -> None:
    last = Counter.add(LAST_EVENT_ID, 0)
    highest = max([last, *(event.id for event in events if event.id is not None)])
    for event in events:
        if event.id is None:
            event.id = highest = highest + 1
    Counter.add(LAST_EVENT_ID, highest - last)
