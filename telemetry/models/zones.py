from django.db import models

from infrastructure.errors import InputError
from telemetry.models.named import NamedRule
from telemetry.zones import ZoneShape


class Zone(NamedRule):
    name = models.CharField(max_length=100, unique=True, help_text='As in inside(lat, lon, "name").')
    geojson = models.JSONField(
        "GeoJSON", help_text="A Polygon or MultiPolygon, or features that hold them. Longitude comes first."
    )

    def validate(self) -> None:
        try:
            self.to_shape()
        except InputError as mistake:
            raise mistake.under("geojson") from None
        super().validate()

    def to_shape(self) -> ZoneShape:
        return ZoneShape.from_geojson(self.name, self.geojson)
