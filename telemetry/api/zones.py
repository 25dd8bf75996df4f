from infrastructure.api.validated import ValidatedSerializer, ValidatedViewSet
from telemetry.models import Zone


class ZoneSerializer(ValidatedSerializer):
    class Meta:
        model = Zone
        fields = ["id", "url", "name", "geojson"]


class ZoneViewSet(ValidatedViewSet):
    queryset = Zone.objects.all()
    serializer_class = ZoneSerializer
    filterset_fields = ["name"]
