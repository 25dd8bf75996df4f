from django.db import models

from telemetry.topic_names import LONGEST_TOPIC


class Database(models.Model):
    """A name from CREATE DATABASE, so that it is listed before it has topics."""

    name = models.CharField(max_length=LONGEST_TOPIC, primary_key=True)

    def __str__(self) -> str:
        return self.name
