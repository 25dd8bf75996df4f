from dataclasses import asdict
from typing import Any

from django.db.models import Prefetch
from django_filters import rest_framework as filters
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.exceptions import PermissionDenied
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from generators.assets.importing import import_assets
from generators.assets.models import Asset, AssetModel, AssetTree, Point
from generators.assets.registry import PointSettings
from infrastructure.api.validated import ValidatedSerializer, ValidatedViewSet
from infrastructure.errors import InputError
from telemetry.device_import import MAX_FILE_SIZE


@extend_schema_field(str)
class NameField(serializers.SlugRelatedField):
    def to_internal_value(self, data: Any) -> Any:
        """Through a CharField, which refuses text that a database cannot look up."""
        return super().to_internal_value(serializers.CharField(trim_whitespace=False).run_validation(data))


class PointSerializer(ValidatedSerializer):
    class Meta:
        model = Point
        fields = ["name", "source"]

    def validate(self, attrs: dict[str, str]) -> Any:
        try:
            return PointSettings(attrs.get("name", ""), attrs.get("source", ""))
        except InputError as mistake:
            raise serializers.ValidationError({str(mistake.path[0]): mistake.message}) from None


class AssetModelSerializer(ValidatedSerializer):
    points = PointSerializer(many=True, required=False)

    class Meta:
        model = AssetModel
        fields = ["id", "url", "name", "description", "points"]

    def create(self, validated_data: dict[str, Any]) -> AssetModel:
        return self.update(AssetModel(), validated_data)

    def update(self, instance: AssetModel, validated_data: dict[str, Any]) -> AssetModel:
        points = validated_data.pop("points", None)
        super().update(instance, validated_data)
        if points is not None:
            instance.set_points(points)
        return instance


class AssetModelViewSet(ValidatedViewSet):
    """`points`, if given, replaces the model's points."""

    queryset = AssetModel.objects.prefetch_related("points")
    serializer_class = AssetModelSerializer
    filterset_fields = ["name"]


class AssetSerializer(ValidatedSerializer):
    name = serializers.CharField()
    model = NameField(slug_field="name", queryset=AssetModel.objects.all())
    trees = NameField(slug_field="name", queryset=AssetTree.objects.all(), many=True, required=False)

    class Meta:
        model = Asset
        fields = ["id", "url", "name", "model", "tags", "trees", "device"]


class AssetFilter(filters.FilterSet):
    name = filters.CharFilter("device__name")
    model = filters.CharFilter("model__name")
    tree = filters.CharFilter("trees__name")


class AssetImportSerializer(serializers.Serializer):
    file = serializers.FileField(write_only=True)
    added = serializers.IntegerField(read_only=True)
    changed = serializers.IntegerField(read_only=True)
    unchanged = serializers.IntegerField(read_only=True)

    def validate_file(self, file: Any) -> Any:
        if file.size > MAX_FILE_SIZE:
            raise serializers.ValidationError(f"A file may have at most {MAX_FILE_SIZE >> 20} MB. Split it.")
        return file


class AssetViewSet(ValidatedViewSet):
    """An asset is a device with a model. Deleting it leaves the device."""

    queryset = Asset.objects.select_related("device", "model").prefetch_related("trees")
    serializer_class = AssetSerializer
    filterset_class = AssetFilter

    @extend_schema(request=AssetImportSerializer, responses=AssetImportSerializer)
    @action(detail=False, methods=["post"], url_path="import", parser_classes=[MultiPartParser])
    def import_csv(self, request: Request) -> Response:
        """Adds and changes assets from a CSV file, all or nothing."""
        if request.auth is None and not request.user.has_perm("assets.add_asset"):
            raise PermissionDenied  # an action itself asks only for the right to change
        given = AssetImportSerializer(data=request.data)
        given.is_valid(raise_exception=True)
        file = given.validated_data["file"]
        try:
            return Response(asdict(import_assets(file, file.name)))
        except InputError as mistake:
            raise serializers.ValidationError({"file": [str(mistake)]}) from None


class AssetTreeSerializer(ValidatedSerializer):
    assets = NameField(slug_field="device__name", queryset=Asset.objects.all(), many=True, required=False)

    class Meta:
        model = AssetTree
        fields = ["id", "url", "name", "tags", "assets"]


class AssetTreeViewSet(ValidatedViewSet):
    queryset = AssetTree.objects.prefetch_related(Prefetch("assets", Asset.objects.select_related("device")))
    serializer_class = AssetTreeSerializer
    filterset_fields = ["name"]
