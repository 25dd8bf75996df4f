"""What the cacher stores of devices, for others to read."""

from collections.abc import Mapping

from django.db import models

from infrastructure.bulk import any_of
from telemetry.devices import MAX_DEVICE_LENGTH
from telemetry.topic_names import MAX_TOPIC_LENGTH, pulsar_name


class LastValues(models.Model):
    """What a device last said on a topic. Only the cacher writes these."""

    topic = models.CharField(max_length=MAX_TOPIC_LENGTH)
    device = models.CharField(max_length=MAX_DEVICE_LENGTH, blank=True)  # empty on a shared topic
    received = models.BigIntegerField()
    time = models.BigIntegerField()
    values = models.TextField()  # JSON, as text because PostgreSQL's JSON types refuse an escaped NUL
    readings = models.TextField(blank=True)  # private to the engine
    simulated = models.BooleanField(default=False, db_default=False)  # only generators have said it

    class Meta:
        verbose_name_plural = "last values"
        constraints = [
            models.UniqueConstraint(fields=["topic", "device"], name="one_row_per_topic_and_device")
        ]

    def __str__(self) -> str:
        return f"{self.topic} {self.device}".rstrip()


class LastHeard(models.Model):
    """What leads to a device's history after its last values have gone, with it or with their topic."""

    topic = models.CharField(max_length=MAX_TOPIC_LENGTH)
    topic_key = models.CharField(max_length=MAX_TOPIC_LENGTH, db_index=True)
    device_field = models.TextField(blank=True)
    device = models.CharField(max_length=MAX_DEVICE_LENGTH)
    received = models.BigIntegerField()
    simulated = models.BooleanField(default=False)

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["device", "topic"], name="last_heard_once_on_a_topic")]

    def __str__(self) -> str:
        return f"{self.topic} {self.device}"

    @staticmethod
    def keep(going: models.QuerySet[LastValues], device_fields: Mapping[str, str]) -> None:
        """`device_fields` has the topics that are meant, by name."""
        rows = going.filter(topic__in=any_of(device_fields)).exclude(device="")
        kept = [
            LastHeard(topic_key=pulsar_name(row["topic"]), device_field=device_fields[row["topic"]], **row)
            for row in rows.values("topic", "device", "received", "simulated")
        ]
        changing = ["device_field", "received", "simulated"]
        LastHeard.objects.bulk_create(
            kept, 1000, update_conflicts=True, update_fields=changing, unique_fields=["device", "topic"]
        )


class Census(models.Model):
    """One row: how many topics and devices the cacher holds. Only the cacher writes it."""

    topics = models.IntegerField()
    devices = models.IntegerField()
    fullest = models.CharField(max_length=MAX_TOPIC_LENGTH, blank=True)  # the topic with the most devices
    devices_on_fullest = models.IntegerField()

    def __str__(self) -> str:
        return f"{self.devices:,} on {self.topics:,} topics"
