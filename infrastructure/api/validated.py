"""The bases of every endpoint for a ValidatedModel."""

from typing import Any

from django.db import transaction
from rest_framework import serializers, viewsets
from rest_framework.fields import empty

from infrastructure.api.fields import LinkField
from infrastructure.errors import suggestion
from infrastructure.models.authors import changes_by


class ValidatedSerializer(serializers.HyperlinkedModelSerializer):
    """Leaves the rules to the model, whose refusal becomes a 400. Refuses a key that it does not know."""

    serializer_related_field = LinkField

    def get_fields(self) -> dict[str, serializers.Field]:
        fields = super().get_fields()
        for field in fields.values():
            if isinstance(field, serializers.BooleanField):
                # Or a form post that leaves `is_active` out would turn it off.
                field.default_empty_html = empty
        return fields

    def to_internal_value(self, data: Any) -> Any:
        keys = data if isinstance(data, dict) else ()
        if unknown := [key for key in keys if key not in self.fields and key != "csrfmiddlewaretoken"]:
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
