from data_collection.models import EventType
from infrastructure.api.validated import ValidatedSerializer, ValidatedViewSet


class EventTypeSerializer(ValidatedSerializer):
    class Meta:
        model = EventType
        fields = ["id", "url", "name", "level", "description", "retention"]


class EventTypeViewSet(ValidatedViewSet):
    queryset = EventType.objects.all()
    serializer_class = EventTypeSerializer
    filterset_fields = ["name", "level"]
