"""The bases of every endpoint for a ValidatedModel."""

from datetime import datetime
from typing import Any

from django.db import transaction
from rest_framework import serializers, viewsets
from rest_framework.fields import empty

from infrastructure.errors import InputError, suggestion
from infrastructure.models.validated import changes_by
from infrastructure.times import parse_time, to_datetime


class MomentField(serializers.DateTimeField):
    """Takes whatever a message's time may be: ISO 8601, an epoch number or a ROS stamp."""

    def to_internal_value(self, value: Any) -> datetime:
        try:
            return to_datetime(parse_time(value))
        except InputError as mistake:
            raise serializers.ValidationError(mistake.message) from None


class NanosecondsField(serializers.DateTimeField):
    """Shows a moment that is stored as nanoseconds, with 0 for never."""

    def __init__(self) -> None:
        super().__init__(read_only=True, allow_null=True)

    def to_representation(self, value: Any) -> Any:
        return super().to_representation(to_datetime(value)) if value else None


class DeviceField(serializers.CharField):
    """Null where there is no device, which is stored as empty text."""

    def __init__(self) -> None:
        super().__init__(required=False, allow_null=True, allow_blank=True, trim_whitespace=False)

    def run_validation(self, *args: Any) -> str:
        return super().run_validation(*args) or ""

    def to_representation(self, value: Any) -> Any:
        return value or None


class LinkField(serializers.HyperlinkedRelatedField):
    """DRF's own lets the error for a malformed URL, such as `http://[`, through as a crash."""

    def to_internal_value(self, data: Any) -> Any:
        try:
            return super().to_internal_value(data)
        except ValueError:
            self.fail("no_match")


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
