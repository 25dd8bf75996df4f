from django.db import models

from telemetry.topic_names import MAX_TOPIC_LENGTH


class Database(models.Model):
    """A name from CREATE DATABASE, so that it is listed before it has topics."""

    name = models.CharField(max_length=MAX_TOPIC_LENGTH, primary_key=True)

    def __str__(self) -> str:
        return self.name
