from typing import Any

from rest_framework import serializers

from data_collection.models import RequestedData
from infrastructure.api.validated import ValidatedSerializer, ValidatedViewSet


class RequestedDataSerializer(ValidatedSerializer):
    secret_header_names = serializers.ListField(child=serializers.CharField(), read_only=True)

    class Meta:
        model = RequestedData
        fields = [
            *("id", "url", "name", "description", "destination_url", "payload"),
            *("secret_headers", "secret_header_names"),
        ]
        extra_kwargs = {"secret_headers": {"write_only": True}}

    def to_representation(self, requested: RequestedData) -> dict[str, Any]:
        destination = requested.destination_for(self.context["request"].user)
        return super().to_representation(requested) | {"destination_url": destination}


class RequestedDataViewSet(ValidatedViewSet):
    queryset = RequestedData.objects.all()
    serializer_class = RequestedDataSerializer
    filterset_fields = ["name"]
