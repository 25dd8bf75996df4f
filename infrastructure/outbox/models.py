import hashlib
import json
import uuid
from typing import Any

import orjson
from django.db import models
from django.db.models import Case, F, OuterRef, Q, Subquery, When
from django.db.models.functions import Coalesce
from django.utils import timezone


class Delivery(models.Model):
    """Something to send to the outside world. It goes out at least once, always with the same `key`."""

    class State(models.TextChoices):
        PENDING = "pending"
        DELIVERED = "delivered"
        FAILED = "failed"

    kind = models.CharField(max_length=30)
    destination = models.TextField()  # a URL or a name; users see it, so it holds no secret
    # Names its lane, if the destination only stands for the real place. It may hold a secret.
    address = models.TextField(blank=True)
    body = models.TextField()  # JSON as text, which keeps the order of keys and can spell NUL
    options = models.JSONField(default=dict, blank=True)  # for the kind's own use
    source = models.TextField(blank=True)  # the key of the trigger or the name of the stream
    device = models.TextField(blank=True, null=True)
    event_id = models.BigIntegerField("event", null=True, blank=True)
    key = models.UUIDField("idempotency key", default=uuid.uuid4)
    created = models.DateTimeField(default=timezone.now)

    state = models.CharField(max_length=10, choices=State, default=State.PENDING)
    lane = models.CharField(max_length=32)
    queued = models.DateTimeField(default=timezone.now)  # when it was made, or last sent again
    due = models.DateTimeField("next attempt", default=timezone.now)
    attempts = models.PositiveIntegerField(default=0)
    setbacks = models.PositiveIntegerField(default=0)  # failures that may have been its own fault
    last_error = models.TextField(blank=True)
    finished = models.DateTimeField(null=True, blank=True)

    class Meta:
        verbose_name_plural = "deliveries"
        indexes = [
            models.Index(fields=["state", "lane", "setbacks", "id"], name="delivery_queue"),
            models.Index(fields=["state", "id"], name="delivery_state"),
            models.Index(fields=["event_id"], condition=Q(event_id__isnull=False), name="delivery_event"),
        ]

    def __str__(self) -> str:
        return f"{self.kind} delivery {self.pk}"

    @classmethod
    def with_problems(cls) -> models.QuerySet["Delivery"]:
        """Each has a `problem`: its own last error or, until it has had a turn, its destination's."""
        ahead = Lane.objects.filter(id=OuterRef("lane"), failures__gt=0).values("last_error")
        waits = When(state=cls.State.PENDING, last_error="", then=Coalesce(Subquery(ahead), F("last_error")))
        return cls.objects.annotate(problem=Case(waits, default=F("last_error")))

    @property
    def payload(self) -> Any:
        return json.loads(self.body)

    @payload.setter
    def payload(self, value: Any) -> None:
        try:
            self.body = orjson.dumps(value).decode()
        except TypeError:  # an integer past 64 bits, half a surrogate pair, or very deep nesting
            self.body = json.dumps(value, default=str)


class Lane(models.Model):
    """The queue of one destination. One worker at a time sends from it."""

    id = models.CharField(max_length=32, primary_key=True)
    kind = models.CharField(max_length=30)
    destination = models.TextField()
    claimed_until = models.DateTimeField(default=timezone.now)
    paused_until = models.DateTimeField(default=timezone.now)
    failures = models.PositiveIntegerField(default=0)  # in a row
    last_error = models.TextField(blank=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.kind} lane {self.id}"

    @staticmethod
    def id_for(kind: str, address: str) -> str:
        return hashlib.sha256(f"{kind} {address}".encode()).hexdigest()[:32]
