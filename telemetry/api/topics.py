from rest_framework import serializers

from infrastructure.api.fields import NanosecondsField
from infrastructure.api.validated import ValidatedSerializer, ValidatedViewSet
from telemetry.models import Topic
from telemetry.topics import ODDITIES


class TopicSerializer(ValidatedSerializer):
    last_received = NanosecondsField()
    suggested_max_delay = serializers.CharField(read_only=True)
    doubts = serializers.JSONField(source="open_doubts", read_only=True)

    class Meta:
        model = Topic
        fields = [
            *(
                "id",
                "url",
                "name",
                "pulsar_name",
                "device_field",
                "time_field",
                "time_unit",
                "timezone",
                "each",
            ),
            *("max_delay", "retention", "messages", *ODDITIES, "examples", "doubts", "last_received"),
            "suggested_max_delay",
        ]


class TopicViewSet(ValidatedViewSet):
    queryset = Topic.objects.all()
    serializer_class = TopicSerializer
    filterset_fields = ["name"]
