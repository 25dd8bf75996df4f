from typing import Any

from rest_framework import mixins, serializers, viewsets
from rest_framework.parsers import MultiPartParser

from generators.models import Recording
from generators.settings import under


class RecordingSerializer(serializers.ModelSerializer):
    file = serializers.FileField(write_only=True)

    class Meta:
        model = Recording
        fields = ["digest", "name", "size", "uploaded", "file"]
        read_only_fields = ["digest", "name", "size", "uploaded"]

    def create(self, validated_data: dict[str, Any]) -> Recording:
        with under("file"):
            return Recording.store(validated_data["file"], validated_data["file"].name)


class RecordingViewSet(mixins.CreateModelMixin, mixins.ListModelMixin, viewsets.GenericViewSet):
    """Files to replay. Give a file's `digest` as a replay's `recording`. One that none uses goes after a day."""

    queryset = Recording.objects.all()
    serializer_class = RecordingSerializer
    parser_classes = [MultiPartParser]
