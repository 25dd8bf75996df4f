from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils import timezone

from data_collection.models.trials import named_trial
from infrastructure.errors import InputError
from infrastructure.models.validated import ValidatedModel
from telemetry.devices import MAX_DEVICE_LENGTH

MAX_VELOCITY_PARTS = 6


class PoseSource(ValidatedModel):
    """Where positions come from, such as a GPS receiver or odometry."""

    name = models.CharField(max_length=200, unique=True)
    description = models.TextField(blank=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def validate_delete(self) -> None:
        if self.poses.exists():
            raise InputError(f'There are poses from "{self}". Delete them first, or keep the source.')


class Pose(ValidatedModel):
    lat = models.FloatField("latitude", validators=[MinValueValidator(-90), MaxValueValidator(90)])
    lon = models.FloatField("longitude", validators=[MinValueValidator(-180), MaxValueValidator(180)])
    elevation = models.FloatField(null=True, blank=True)
    heading = models.FloatField(null=True, blank=True)
    speed = models.FloatField(null=True, blank=True)
    velocity = models.JSONField(default=list, blank=True, help_text="Such as [1.5, 0, 0].")
    entity = models.CharField(
        max_length=MAX_DEVICE_LENGTH,
        blank=True,
        help_text="What was there. From a trigger, its device by default.",
    )
    pose_source = models.ForeignKey(PoseSource, models.PROTECT, null=True, blank=True, related_name="poses")
    timestamp = models.DateTimeField(default=timezone.now)
    trial = named_trial("poses")
    simulated = models.BooleanField(default=False, editable=False)

    class Meta:
        ordering = ["-id"]
        indexes = [
            models.Index(fields=["entity", "timestamp"], name="pose_by_entity"),
            models.Index(fields=["timestamp"], name="pose_by_time"),
            models.Index(
                fields=["trial", "id"], condition=models.Q(trial__isnull=False), name="pose_by_trial"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.entity or 'Pose'} at {self.lat:.5f}, {self.lon:.5f}"

    def validate(self) -> None:
        parts = self.velocity
        if (
            type(parts) is not list
            or len(parts) > MAX_VELOCITY_PARTS
            or not {int, float} >= set(map(type, parts))
        ):
            raise InputError(f"A velocity is a list of up to {MAX_VELOCITY_PARTS} numbers.", "velocity")
