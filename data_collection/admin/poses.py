from django.contrib import admin
from django.urls import reverse

from data_collection.admin.trial_filter import trial_filter
from data_collection.models import Pose, PoseSource
from infrastructure.admin.display import code, moment_of
from infrastructure.admin.lists import LongListAdmin, exact_filter
from infrastructure.admin.validated import ValidatedAdmin


@admin.register(PoseSource)
class PoseSourceAdmin(ValidatedAdmin):
    list_display = ["name", "description", "in_a_payload"]
    search_fields = ["name"]

    def in_a_payload(self, source: PoseSource) -> str:
        return code(f'"pose_source": "[{reverse("posesource-detail", args=[source.pk])}]"')


@admin.register(Pose)
class PoseAdmin(LongListAdmin, ValidatedAdmin):
    list_display = [moment_of("timestamp", "time"), "entity", "lat", "lon", "heading", "speed", "pose_source"]
    list_filter = [exact_filter("entity", "entity"), "pose_source", "simulated", trial_filter("timestamp")]
    list_select_related = ["pose_source"]
    fields = [
        "entity",
        "timestamp",
        "lat",
        "lon",
        "elevation",
        "heading",
        "speed",
        "velocity",
        "pose_source",
        "trial",
    ]
