"""Triggers and their parts."""

from typing import Any

from rest_framework import serializers, viewsets

from data_collection.models import ConditionVariable, RequestedData, Trigger, TriggerVersion
from data_collection.models.triggers import SETTINGS
from infrastructure.api.validated import ValidatedSerializer, ValidatedViewSet


class ConditionVariableSerializer(ValidatedSerializer):
    class Meta:
        model = ConditionVariable
        fields = ["id", "url", "name", "description", "variable"]


class ConditionVariableViewSet(ValidatedViewSet):
    queryset = ConditionVariable.objects.all()
    serializer_class = ConditionVariableSerializer
    filterset_fields = ["name"]


class RequestedDataSerializer(ValidatedSerializer):
    secret_header_names = serializers.ListField(child=serializers.CharField(), read_only=True)

    class Meta:
        model = RequestedData
        fields = [
            *("id", "url", "name", "description", "destination_url", "payload", "when", "method"),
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


class TriggerSerializer(ValidatedSerializer):
    fire = serializers.CharField(required=False, allow_blank=True, help_text='"every", "once", or empty.')

    class Meta:
        model = Trigger
        fields = [
            *("id", "url", "key", "name", "description", "is_active", "condition_variables", *SETTINGS),
            *("creates_event", "event_type", "requested_dataset", *Trigger.status_fields),
        ]

    def create(self, validated_data: dict[str, Any]) -> Trigger:
        return self.update(Trigger(), validated_data)

    def update(self, trigger: Trigger, validated_data: dict[str, Any]) -> Trigger:
        """In one save, because a condition and its variables are only valid together."""
        for name, value in validated_data.items():
            setattr(trigger, name, value)
        trigger.save()
        return trigger


class TriggerViewSet(ValidatedViewSet):
    queryset = Trigger.with_parts()
    serializer_class = TriggerSerializer
    filterset_fields = ["key", "is_active"]


class TriggerVersionSerializer(serializers.HyperlinkedModelSerializer):
    definition = serializers.JSONField(source="shown_definition", read_only=True)

    class Meta:
        model = TriggerVersion
        fields = ["id", "url", "trigger", "trigger_key", "version", "definition", "changed_by", "changed_at"]


class TriggerVersionViewSet(viewsets.ReadOnlyModelViewSet):
    queryset = TriggerVersion.objects.all()
    serializer_class = TriggerVersionSerializer
    filterset_fields = ["trigger_key", "version"]
