from infrastructure.api.validated import ValidatedSerializer, ValidatedViewSet
from telemetry.models import Device


class DeviceSerializer(ValidatedSerializer):
    class Meta:
        model = Device
        fields = ["id", "url", "name", "attributes", "expected_on", "retired"]


class DeviceViewSet(ValidatedViewSet):
    queryset = Device.objects.all()
    serializer_class = DeviceSerializer
    filterset_fields = ["name", "retired"]
