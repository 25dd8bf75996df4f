"""What the cacher stores for itself."""

import time

from django.db import models


class Lease(models.Model):
    """One row: which cacher may commit, and where on the bus it stands."""

    fence = models.BigIntegerField(default=0)  # raised by each new holder, and checked by every commit
    holder = models.CharField(max_length=32, blank=True)
    positions = models.JSONField(default=dict)
    state_format = models.PositiveIntegerField(default=0)

    def __str__(self) -> str:
        return f"lease {self.fence}"


class Heartbeat(models.Model):
    """One row, renewed every few seconds. It is apart from the lease, which a long commit keeps locked."""

    holder = models.CharField(max_length=32, blank=True)
    beat = models.BigIntegerField(default=0)  # the holder's wall clock
    read_up_to = models.BigIntegerField(default=0)  # all that was received before this is committed
    error = models.TextField(blank=True)  # why it is not working, if it is not

    def __str__(self) -> str:
        return f"heartbeat of {self.holder}"

    @classmethod
    def lag(cls) -> int | None:
        """How far the cacher is behind; None if it has yet to read anything."""
        read_up_to = cls.objects.values_list("read_up_to", flat=True).first()
        return max(time.time_ns() - read_up_to, 0) if read_up_to else None


class StateRecord(models.Model):
    """A piece of the engine's state, other than last values."""

    section = models.CharField(max_length=20)
    key = models.CharField(max_length=800)
    value = models.BinaryField()  # JSON

    class Meta:
        constraints = [models.UniqueConstraint(fields=["section", "key"], name="one_record_per_key")]

    def __str__(self) -> str:
        return f"{self.section} {self.key}"


class SeenKey(models.Model):
    """The key of an entry that has taken effect."""

    digest = models.CharField(max_length=32, primary_key=True)
    received = models.BigIntegerField(db_index=True)
    run = models.CharField(max_length=255, blank=True)  # of a generator's key: all before its number

    def __str__(self) -> str:
        return self.digest
