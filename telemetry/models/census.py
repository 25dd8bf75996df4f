from django.db import models

from telemetry.topic_names import LONGEST_TOPIC


class Census(models.Model):
    """One row: how many topics and devices the cacher holds. Only the cacher writes it."""

    topics = models.IntegerField()
    devices = models.IntegerField()
    fullest = models.CharField(max_length=LONGEST_TOPIC, blank=True)  # the topic with the most devices
    devices_on_fullest = models.IntegerField()

    def __str__(self) -> str:
        return f"{self.devices:,} on {self.topics:,} topics"
