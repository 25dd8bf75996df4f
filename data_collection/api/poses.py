from django_filters import rest_framework as filters

from data_collection.api.trial_field import TrialField, TrialFilter
from data_collection.models import Pose, PoseSource
from infrastructure.api.filters import MomentFilter, YesNoFilter
from infrastructure.api.validated import MomentField, ValidatedSerializer, ValidatedViewSet


class PoseSourceSerializer(ValidatedSerializer):
    class Meta:
        model = PoseSource
        fields = ["id", "url", "name", "description"]


class PoseSourceViewSet(ValidatedViewSet):
    queryset = PoseSource.objects.all()
    serializer_class = PoseSourceSerializer
    filterset_fields = ["name"]


class PoseSerializer(ValidatedSerializer):
    timestamp = MomentField(required=False)
    trial = TrialField("timestamp")

    class Meta:
        model = Pose
        fields = [
            *("id", "url", "lat", "lon", "elevation", "heading", "speed"),
            *("entity", "pose_source", "timestamp", "trial", "simulated"),
        ]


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
