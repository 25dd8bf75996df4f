"""What the cacher stores for itself."""

import time

from django.db import models

from telemetry.bus.contract import MAIN_SHARD


class Lease(models.Model):
    """A row for each shard, by its number: which cacher may commit, and where on the bus it stands."""

    fence = models.BigIntegerField(default=0)  # raised by each new holder, and checked by every commit
    holder = models.CharField(max_length=32, blank=True)
    positions = models.JSONField(default=dict)
    state_format = models.PositiveIntegerField(default=0)
    plan = models.JSONField(default=dict)  # of the main shard: see sharding/plan.py

    def __str__(self) -> str:
        return f"lease {self.fence}"


class Heartbeat(models.Model):
    """A shard's, renewed every few seconds. It is apart from the lease, which a long commit keeps locked."""

    holder = models.CharField(max_length=32, blank=True)
    owner = models.CharField(max_length=100, blank=True)  # the holder's host and process
    beat = models.BigIntegerField(default=0)  # the holder's wall clock
    read_up_to = models.BigIntegerField(default=0)  # all that was received before this is committed
    error = models.TextField(blank=True)  # why it is not working, if it is not

    def __str__(self) -> str:
        return f"heartbeat of {self.holder}"

    @classmethod
    def lag(cls) -> int | None:
        """How far the slowest shard is behind; None if one has yet to read anything."""
        slowest = cls.objects.order_by("read_up_to").first()
        return slowest.own_lag if slowest else None

    @property
    def own_lag(self) -> int | None:
        return max(time.time_ns() - self.read_up_to, 0) if self.read_up_to else None


class Member(models.Model):
    """A cacher that is running, whether or not it has a shard."""

    holder = models.CharField(max_length=32, primary_key=True)
    beat = models.BigIntegerField()

    def __str__(self) -> str:
        return self.holder


class StateRecord(models.Model):
    """A piece of the engine's state, other than last values."""

    shard = models.SmallIntegerField(default=MAIN_SHARD, db_default=MAIN_SHARD)
    section = models.CharField(max_length=20)
    key = models.CharField(max_length=800)
    value = models.BinaryField()  # JSON

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["section", "key", "shard"], name="one_record_per_key_and_shard")
        ]

    def __str__(self) -> str:
        return f"{self.section} {self.key}"


class SeenKey(models.Model):
    """The key of an entry that has taken effect."""

    digest = models.CharField(max_length=32, primary_key=True)
    received = models.BigIntegerField(db_index=True)
    run = models.CharField(max_length=255, blank=True)  # of a generator's or a bridge's key: its sender
    place = models.CharField(
        max_length=80, blank=True, db_default=""
    )  # on the bus, where other shards will meet it

    def __str__(self) -> str:
        return self.digest


class Handover(models.Model):
    """An event or an outage mark that waits for the event shard."""

    received = models.BigIntegerField(db_index=True)
    kind = models.CharField(max_length=10)
    body = models.BinaryField()  # JSON

    def __str__(self) -> str:
        return f"{self.kind} {self.pk}"
