from collections import defaultdict
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models, transaction

from generators.assets.registry import (
    MAX_NAME_LENGTH,
    AssetSettings,
    ModelSettings,
    PointSettings,
    Registry,
    TreeSettings,
    read_tags,
)
from generators.settings import under
from infrastructure.errors import InputError
from infrastructure.models.validated import ValidatedModel
from telemetry.models import Device


class AssetModel(ValidatedModel):
    name = models.CharField(max_length=MAX_NAME_LENGTH, unique=True, help_text="The modelId of its records.")
    description = models.TextField(blank=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def validate(self) -> None:
        ModelSettings(self.name)

    def validate_delete(self) -> None:
        if asset := self.assets.first():
            raise InputError(
                f'The asset "{asset}" is of the model "{self}". Delete or change its assets first.'
            )

    def to_settings(self) -> ModelSettings:
        points = tuple(PointSettings(point.name, point.source) for point in self.points.all())
        return ModelSettings(self.name, points, self.description)

    def set_points(self, points: list[PointSettings]) -> None:
        sources = {point.name: point.source for point in points}
        if len(sources) < len(points):
            raise ValidationError({"points": "Each point needs a name of its own."})
        self.points.exclude(name__in=sources).delete()
        stored = {point.name: point for point in Point.objects.filter(model=self)}
        for name, source in sources.items():
            point = stored.get(name) or Point(model=self, name=name)
            if point.pk is None or point.source != source:
                point.source = source
                point.save()


class Point(ValidatedModel):
    model = models.ForeignKey(AssetModel, models.CASCADE, related_name="points")
    name = models.CharField(max_length=MAX_NAME_LENGTH, help_text="The pointId of its records.")
    source = models.CharField(
        max_length=500,
        blank=True,
        help_text="Such as /turbine/status.rpm. If empty, it is on /points/<name>.",
    )

    class Meta:
        ordering = ["id"]
        unique_together = [("model", "name")]

    def __str__(self) -> str:
        return self.name

    def validate(self) -> None:
        PointSettings(self.name, self.source)


class Asset(ValidatedModel):
    """A device that has a model. Giving it a `name` finds that device, or makes it when the asset is saved."""

    device = models.OneToOneField(Device, models.CASCADE, blank=True, editable=False, related_name="asset")
    model = models.ForeignKey(AssetModel, models.PROTECT, related_name="assets")
    tags = models.JSONField(default=dict, blank=True)

    class Meta:
        ordering = ["device__name"]

    def __str__(self) -> str:
        return self.name

    def save(self, **kwargs: Any) -> None:
        with transaction.atomic():
            self.clean()
            if self.device.pk is None:
                self.device.save()
                self.device_id = self.device.pk
            super().save(**kwargs)

    @property
    def name(self) -> str:
        return self.device.name if hasattr(self, "device") else ""

    @name.setter
    def name(self, name: str) -> None:
        name = str(name)
        stored = Device.objects.filter(name=name).first() if name.isprintable() else None
        self.device = stored or Device(name=name)

    def clean_fields(self, exclude: Any = None) -> None:
        super().clean_fields({"device", *(exclude or ())})

    def validate(self) -> None:
        AssetSettings(self.name, "")
        if Asset.objects.filter(device__name=self.name).exclude(pk=self.pk).exists():
            raise InputError(f'"{self.name}" is an asset already.', "name")
        with under("tags"):
            self.tags = read_tags(self.tags)


class AssetTree(ValidatedModel):
    name = models.CharField(max_length=MAX_NAME_LENGTH, unique=True)
    tags = models.JSONField(default=dict, blank=True)
    assets = models.ManyToManyField(Asset, blank=True, related_name="trees")

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def validate(self) -> None:
        TreeSettings(self.name)
        with under("tags"):
            self.tags = read_tags(self.tags)


def stored_models() -> list[ModelSettings]:
    return [model.to_settings() for model in AssetModel.objects.prefetch_related("points")]


def stored_assets() -> list[AssetSettings]:
    rows = Asset.objects.values_list("device__name", "model__name", "tags", "device__retired")
    return [AssetSettings(*row) for row in rows]


def stored_trees() -> list[TreeSettings]:
    members = defaultdict(list)
    for tree, asset in AssetTree.assets.through.objects.values_list("assettree_id", "asset__device__name"):
        members[tree].append(asset)
    return [
        TreeSettings(tree.name, tuple(sorted(members[tree.pk])), tree.tags)
        for tree in AssetTree.objects.all()
    ]


def stored_registry() -> Registry:
    return Registry(stored_models(), stored_assets(), stored_trees())
