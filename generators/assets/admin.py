from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Count, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from unfold.admin import TabularInline
from unfold.decorators import action
from unfold.widgets import UnfoldAdminTextareaWidget, UnfoldAdminTextInputWidget

from generators.assets.importing import import_assets
from generators.assets.models import Asset, AssetModel, AssetTree, Point
from infrastructure.admin.display import link, link_to_list
from infrastructure.admin.validated import ValidatedAdmin, ValidatedForm
from infrastructure.errors import InputError
from telemetry.admin.devices import DeviceFileForm


class TagLinesField(forms.CharField):
    def __init__(self) -> None:
        widget = UnfoldAdminTextareaWidget(attrs={"rows": 3, "placeholder": "site=north"})
        super().__init__(required=False, widget=widget, help_text="One name=value on each line.")

    def prepare_value(self, value: Any) -> Any:
        return _written(value, "\n") if isinstance(value, dict) else value

    def to_python(self, value: Any) -> Any:
        tags = {}
        for line in filter(str.strip, (value or "").splitlines()):
            name, _, text = map(str.strip, line.partition("="))
            if not name or not text:
                raise forms.ValidationError(f'Write "{line}" as name=value.')
            if name in tags:
                raise forms.ValidationError(f'"{name}" is given twice. Keep one.')
            tags[name] = text
        return tags


def _written(tags: dict[str, str], separator: str = ", ") -> str:
    return separator.join(f"{name}={value}" for name, value in tags.items())


class TaggedForm(ValidatedForm):
    tags = TagLinesField()

    def clean_tags(self) -> dict[str, str]:
        self.instance.tags = self.cleaned_data["tags"]  # Django would keep the old ones for an emptied box
        return self.instance.tags


class AssetForm(TaggedForm):
    name = forms.CharField(
        widget=UnfoldAdminTextInputWidget,
        help_text="The device's name, and the assetId of its records. The device is added if it is new.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial.setdefault("name", self.instance.name)

    def clean_name(self) -> str:
        self.instance.name = self.cleaned_data["name"]
        return self.instance.name


class PointInline(TabularInline):
    model = Point
    form = ValidatedForm
    extra = 0


@admin.register(AssetModel)
class AssetModelAdmin(ValidatedAdmin):
    list_display = ["name", "its_points", "its_assets"]
    search_fields = ["name"]
    inlines = [PointInline]

    def get_queryset(self, request: HttpRequest) -> QuerySet[AssetModel]:
        return super().get_queryset(request).prefetch_related("points").annotate(size=Count("assets"))

    @admin.display(description="Points")
    def its_points(self, model: AssetModel) -> str:
        names = [point.name for point in model.points.all()]
        return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")

    @admin.display(description="Assets", ordering="size")
    def its_assets(self, model: Any) -> str:
        return link_to_list("assets_asset", f"{model.size:,}", model__id__exact=model.pk)


@admin.register(Asset)
class AssetAdmin(ValidatedAdmin):
    form = AssetForm
    list_display = ["asset", "model", "its_tags", "its_trees"]
    list_filter = ["model", "trees"]
    search_fields = ["device__name", "tags"]
    actions_list = ["import_csv"]
    readonly_fields = ["its_device", "its_trees"]
    add_fieldsets = [(None, {"fields": ["name", "model", "tags"]})]
    fieldsets = [(None, {"fields": ["name", "model", "tags", *readonly_fields]})]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Asset]:
        return super().get_queryset(request).select_related("device", "model").prefetch_related("trees")

    @admin.display(ordering="device__name")
    def asset(self, asset: Asset) -> str:
        return asset.name

    @admin.display(description="Tags")
    def its_tags(self, asset: Asset) -> str:
        return _written(asset.tags)

    @admin.display(description="Trees")
    def its_trees(self, asset: Asset) -> str:
        return ", ".join(tree.name for tree in asset.trees.all())

    @admin.display(description="Device")
    def its_device(self, asset: Asset) -> str:
        if asset.device_id is None:  # a refused form's, with a new name
            return ""
        return link(
            reverse("admin:telemetry_device_change", args=[asset.device_id]), "Attributes and activity"
        )

    @action(description="Import CSV", url_path="import", permissions=["add", "change"], icon="upload")
    def import_csv(self, request: HttpRequest) -> HttpResponse:
        form = DeviceFileForm(request.POST, request.FILES) if request.method == "POST" else DeviceFileForm()
        try:
            if form.is_valid():
                done = import_assets(form.cleaned_data["file"], form.cleaned_data["file"].name)
                counts = f"{done.added} added, {done.changed} changed, {done.unchanged} unchanged"
                self.message_user(request, f"Assets: {counts}.")
                return redirect("admin:assets_asset_changelist")
        except InputError as mistake:
            form.add_error("file", str(mistake))
        context = self.admin_site.each_context(request) | {"title": "Import assets", "form": form}
        return render(request, "assets/import.html", context)


@admin.register(AssetTree)
class AssetTreeAdmin(ValidatedAdmin):
    form = TaggedForm
    list_display = ["name", "its_tags", "its_assets"]
    search_fields = ["name"]
    autocomplete_fields = ["assets"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[AssetTree]:
        return super().get_queryset(request).annotate(size=Count("assets"))

    def formfield_for_manytomany(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        return super().formfield_for_manytomany(
            db_field, request, queryset=Asset.objects.select_related("device"), **kwargs
        )

    @admin.display(description="Tags")
    def its_tags(self, tree: AssetTree) -> str:
        return _written(tree.tags)

    @admin.display(description="Assets", ordering="size")
    def its_assets(self, tree: Any) -> str:
        return link_to_list("assets_asset", f"{tree.size:,}", trees__id__exact=tree.pk)
