from typing import Any

from django.db import models

from infrastructure.admin.links import page_url
from infrastructure.models.validated import ValidatedModel
from telemetry.where import Where
from workbench.boards.board import MAX_NAME_LENGTH, SETTINGS, BoardLayout


class Board(ValidatedModel):
    name = models.CharField(max_length=MAX_NAME_LENGTH, unique=True)
    description = models.TextField(blank=True)
    period = models.CharField(
        max_length=40, default="1h", help_text="How far back from now it shows, such as 15m, 8h or 7d."
    )
    devices = models.JSONField(default=list, blank=True, help_text="With none, and no where: every device.")
    where = models.TextField(
        blank=True, help_text="Also the devices with these attributes, such as site:north."
    )
    charts = models.JSONField(
        default=list,
        blank=True,
        help_text="Each is a field, such as /robot/status.volts, or has fields, and perhaps title, devices, "
        "where, min and max.",
    )
    events = models.BooleanField(
        default=True, help_text="Lists open events, and marks events on charts and map."
    )
    map = models.BooleanField(default=True, help_text="Shown if a device has a position.")

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return page_url("board-page", name=self.name)

    def validate(self) -> None:
        for name, value in self.to_layout().as_settings().items():
            setattr(self, name, value)

    def clean_fields(self, exclude: Any = None) -> None:
        if isinstance(self.where, dict):  # or it would be stored as Python spells it
            with self._refusing("where"):
                self.where = str(Where.parse(self.where))
        super().clean_fields(exclude)

    def to_layout(self) -> BoardLayout:
        return BoardLayout.parse({name: getattr(self, name) for name in SETTINGS})
