"""The bases of every endpoint for a ValidatedModel."""

from typing import Any

from django.db import transaction
from rest_framework import serializers, viewsets

from telemetry.errors import suggestion
from telemetry.models.authors import changes_by


class ValidatedSerializer(serializers.HyperlinkedModelSerializer):
    """Leaves the rules to the model, whose refusal becomes a 400. Refuses a key that it does not know."""

    def to_internal_value(self, data: Any) -> Any:
        if type(data) is dict and (unknown := [key for key in data if key not in self.fields]):
            known = [name for name, field in self.fields.items() if not field.read_only]
            raise serializers.ValidationError(
                {key: [f"There is no such field.{suggestion(key, known)}"] for key in unknown[:10]}
            )
        return super().to_internal_value(data)

    def save(self, **kwargs: Any) -> Any:
        with transaction.atomic():
            return super().save(**kwargs)


class ValidatedViewSet(viewsets.ModelViewSet):
    """Records who makes each change."""

    def perform_create(self, serializer: Any) -> None:
        with changes_by(self.request.user):
            serializer.save()

    perform_update = perform_create

    def perform_destroy(self, instance: Any) -> None:
        with changes_by(self.request.user):
            instance.delete()
