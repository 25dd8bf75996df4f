from django.db import models

from telemetry.topic_names import LONGEST_TOPIC

REJECTIONS_KEPT = 1000
LONGEST_EXCERPT = 2000


class RejectedMessage(models.Model):
    """One of the latest messages that could not be used. Its topic counts them all."""

    topic = models.CharField(max_length=LONGEST_TOPIC)
    received = models.DateTimeField()
    reason = models.TextField()
    payload = models.TextField(blank=True)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"A message on {self.topic}"
