"""What the cacher stores of devices, for others to read."""

from django.db import models

from telemetry.devices import MAX_DEVICE_LENGTH
from telemetry.topic_names import MAX_TOPIC_LENGTH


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


class Census(models.Model):
    """One row: how many topics and devices the cacher holds. Only the cacher writes it."""

    topics = models.IntegerField()
    devices = models.IntegerField()
    fullest = models.CharField(max_length=MAX_TOPIC_LENGTH, blank=True)  # the topic with the most devices
    devices_on_fullest = models.IntegerField()

    def __str__(self) -> str:
        return f"{self.devices:,} on {self.topics:,} topics"
