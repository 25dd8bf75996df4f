import json
import re
from contextlib import suppress
from typing import Any

from django.db import transaction
from django_filters import rest_framework as filters
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from data_collection.api.trial_field import TrialField, TrialFilter
from data_collection.models import Pose, PoseSource
from infrastructure.api.filters import MomentFilter, YesNoFilter
from infrastructure.api.validated import MomentField, ValidatedSerializer, ValidatedViewSet

MAX_POSES = 1000  # in one request
_WKT = re.compile(r"(?:SRID=4326;)?\s*POINT\s*Z?\s*\(([^()]*)\)", re.IGNORECASE)


class PoseSourceSerializer(ValidatedSerializer):
    class Meta:
        model = PoseSource
        fields = ["id", "url", "name", "description"]


class PoseSourceViewSet(ValidatedViewSet):
    queryset = PoseSource.objects.all()
    serializer_class = PoseSourceSerializer
    filterset_fields = ["name"]


@extend_schema_field(OpenApiTypes.ANY)
class _Point(serializers.Field):
    """`lon` and `lat`, and perhaps `elevation`, as Mole has them: in GeoJSON or WKT."""

    def to_representation(self, pose: Pose) -> dict[str, Any]:
        return {"type": "Point", "coordinates": [pose.lon, pose.lat]}

    def to_internal_value(self, data: Any) -> dict[str, float]:
        stored = self.parent.instance
        if data in (None, "") or (
            stored and data == self.to_representation(stored)
        ):  # sent back as it was shown
            return {}
        with suppress(ValueError, TypeError, KeyError, OverflowError, RecursionError):
            lon, lat, *height = map(float, _coordinates(data))
            if abs(lon) <= 180 and abs(lat) <= 90 and len(height) <= 1:
                return dict(zip(("lon", "lat", "elevation"), (lon, lat, *height), strict=False))
        raise serializers.ValidationError(
            'Write "POINT (10.7 59.9)" or a GeoJSON Point, with the longitude first.'
        )


def _coordinates(point: Any) -> list[Any]:
    if isinstance(point, str):
        if wkt := _WKT.fullmatch(point.strip()[:200]):
            return wkt[1].split()
        point = json.loads(point)
    return point["coordinates"] if point["type"] == "Point" and type(point["coordinates"]) is list else []


class PoseSerializer(ValidatedSerializer):
    point = _Point(source="*", required=False, allow_null=True, help_text="In place of lat and lon.")
    timestamp = MomentField(required=False, allow_null=True)
    trial = TrialField("timestamp")

    class Meta:
        model = Pose
        fields = [
            *("id", "url", "lat", "lon", "elevation", "point", "heading", "speed", "velocity"),
            *("entity", "pose_source", "timestamp", "trial", "simulated"),
        ]
        extra_kwargs = {name: {"required": False, "allow_null": True} for name in ("lat", "lon")}

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        """Mole's clients send null for what they leave out."""
        given = {
            name: one
            for name, one in given.items()
            if one is not None or name not in ("lat", "lon", "timestamp")
        }
        if not self.partial and (lacking := [name for name in ("lat", "lon") if name not in given]):
            raise serializers.ValidationError(dict.fromkeys(lacking, self.error_messages["required"]))
        return given


class PoseFilter(filters.FilterSet):
    since = MomentFilter("timestamp", "gte")
    until = MomentFilter("timestamp", "lt")
    trial = TrialFilter("timestamp")
    simulated = YesNoFilter()

    class Meta:
        model = Pose
        fields = ["entity", "pose_source"]


class PoseViewSet(ValidatedViewSet):
    queryset = Pose.objects.all()
    serializer_class = PoseSerializer
    filterset_class = PoseFilter

    def get_serializer(self, *args: Any, **kwargs: Any) -> Any:
        if self.action == "create" and isinstance(kwargs.get("data"), list):
            kwargs |= {"many": True, "max_length": MAX_POSES}
        return super().get_serializer(*args, **kwargs)

    def perform_create(self, serializer: Any) -> None:
        with transaction.atomic():  # a list is stored whole, or not at all
            super().perform_create(serializer)
