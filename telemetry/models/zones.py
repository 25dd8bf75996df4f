from django.db import models
from django.dispatch import Signal

from infrastructure.errors import InputError
from infrastructure.models.validated import RuleModel
from telemetry.zones import ZoneShape

# Sent with `name` before a zone is renamed or deleted. Each receiver returns the rules that use it, in words.
zone_needed_by = Signal()


class Zone(RuleModel):
    name = models.CharField(max_length=100, unique=True, help_text='As in inside(lat, lon, "name").')
    geojson = models.JSONField(
        "GeoJSON", help_text="A Polygon or MultiPolygon, or features that hold them. Longitude comes first."
    )

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def validate(self) -> None:
        try:
            self.to_shape()
        except InputError as mistake:
            raise mistake.under("geojson") from None
        stored = Zone.objects.filter(pk=self.pk).values_list("name", flat=True).first()
        if stored and stored != self.name:
            _check_unused(stored)

    def validate_delete(self) -> None:
        _check_unused(self.name)

    def to_shape(self) -> ZoneShape:
        return ZoneShape.from_geojson(self.name, self.geojson)


def _check_unused(name: str) -> None:
    if users := [user for _, found in zone_needed_by.send(Zone, name=name) for user in found or ()]:
        raise InputError(f'The zone "{name}" is used by {", ".join(users[:5])}. Change that first.', "name")
