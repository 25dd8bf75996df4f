from typing import Any

from rest_framework import serializers, viewsets

from data_collection.models import Trigger, TriggerVersion
from data_collection.models.triggers import SETTINGS
from infrastructure.api.validated import ValidatedSerializer, ValidatedViewSet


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
