"""What a message's origin points to. Versions and runs outlive their generator, as its events do."""

import uuid

from django.db import models
from django.utils import timezone

from generators.models.ordered_json import OrderedJSONField
from infrastructure.models.validated import MAX_AUTHOR_LENGTH
from telemetry.messages import Origin


class Status(models.TextChoices):
    NEW = "new", "Not started"  # only a generator has this
    RUNNING = "running"
    PAUSED = "paused"
    FINISHED = "finished"
    ENDED = "ended"  # by a restart, a new config, or the generator's deletion


ACTIVE = (Status.RUNNING, Status.PAUSED)


class GeneratorVersion(models.Model):
    generator = models.ForeignKey("Generator", models.SET_NULL, null=True, related_name="versions")
    key = models.CharField(max_length=100)
    number = models.PositiveIntegerField()
    kind = models.CharField(max_length=20)
    config = OrderedJSONField()
    deliver = models.BooleanField()
    created = models.DateTimeField(default=timezone.now)
    author = models.CharField(max_length=MAX_AUTHOR_LENGTH, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["generator", "number"], name="one_generator_version")]

    def __str__(self) -> str:
        return f"{self.key}, version {self.number}"


class Run(models.Model):
    generator = models.ForeignKey("Generator", models.SET_NULL, null=True, related_name="runs")
    version = models.ForeignKey(GeneratorVersion, models.PROTECT, related_name="runs")
    seed = models.CharField(max_length=20)  # up to 2**64, which no integer column holds
    status = models.CharField(max_length=10, choices=Status, default=Status.RUNNING, db_index=True)
    note = models.TextField(blank=True)  # why it is paused or waiting, or how it ended
    started = models.DateTimeField(default=timezone.now)
    ended = models.DateTimeField(null=True, blank=True)
    messages = models.BigIntegerField(default=0)
    counts = OrderedJSONField(default=dict)

    # The rest is the worker's: see generators/live/stepping.py.
    token = models.UUIDField(default=uuid.uuid4)  # in its entries' keys; an id could recur after a restore
    steps = models.BigIntegerField(default=0)
    entries = models.BigIntegerField(default=0)
    state = models.TextField(blank=True)
    unsent = models.BinaryField(null=True)
    has_unsent = models.BooleanField(default=False, db_index=True)
    clock_start = models.BigIntegerField(default=0)
    due_at = models.BigIntegerField(default=0)
    was_stopped = models.BooleanField(default=True)
    claimed_until = models.BigIntegerField(default=0)
    position = models.BigIntegerField(null=True)  # in history, for a run that messages fire
    unpaced_bytes = models.BigIntegerField(default=0)  # sent since it last had to wait for the clock

    class Meta:
        verbose_name = "generator run"

    def __str__(self) -> str:
        return f"Run {self.pk} of {self.version.key}"

    def origin(self) -> Origin:
        return Origin(self.version.key, self.version.number, self.pk, deliver=self.version.deliver)


class LogEntry(models.Model):
    generator = models.ForeignKey("Generator", models.CASCADE, related_name="log")
    run = models.ForeignKey(Run, models.CASCADE, related_name="log")
    time = models.DateTimeField()
    level = models.CharField(max_length=5)
    message = models.TextField()

    class Meta:
        verbose_name = "generator log entry"
        verbose_name_plural = "generator log entries"

    def __str__(self) -> str:
        return f"{self.level} {self.message}"


# For a table with a primary key: its last row per key, and its changes. They belong to the newest run.


class TableRow(models.Model):
    generator = models.ForeignKey("Generator", models.CASCADE, related_name="table_rows", db_index=False)
    topic = models.CharField(max_length=200)
    key = models.CharField(max_length=32)  # a hash of the key's values
    row = OrderedJSONField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["generator", "topic", "key"], name="one_row_per_key")]
        indexes = [models.Index(fields=["generator", "topic", "id"], name="table_rows_in_order")]

    def __str__(self) -> str:
        return f"{self.topic} {self.row}"


class TableChange(models.Model):
    generator = models.ForeignKey("Generator", models.CASCADE, related_name="table_changes", db_index=False)
    topic = models.CharField(max_length=200)
    time = models.DateTimeField()
    change = models.CharField(max_length=6, choices=[("insert", "insert"), ("delete", "delete")])
    row = OrderedJSONField()

    class Meta:
        indexes = [models.Index(fields=["generator", "topic", "id"], name="table_changes_in_order")]

    def __str__(self) -> str:
        return f"{self.change} {self.row}"
