from rest_framework import serializers

from telemetry.api.fields import NanosecondsField
from telemetry.api.validated import ValidatedSerializer, ValidatedViewSet
from telemetry.models import Topic


class TopicSerializer(ValidatedSerializer):
    last_received = NanosecondsField()
    suggested_max_delay = serializers.CharField(read_only=True)

    class Meta:
        model = Topic
        fields = [
            *("id", "url", "name", "pulsar_name", "device_field", "time_field", "timezone", "max_delay"),
            *("retention", "messages", "late", "ahead", "rejected", "last_received", "suggested_max_delay"),
        ]


class TopicViewSet(ValidatedViewSet):
    queryset = Topic.objects.all()
    serializer_class = TopicSerializer
    filterset_fields = ["name"]
