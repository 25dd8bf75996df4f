"""The bases of every endpoint for a ValidatedModel."""

from typing import Any

from django.core.exceptions import NON_FIELD_ERRORS
from django.core.exceptions import ValidationError as ModelRefusal
from django.db import transaction
from django.db.models import ProtectedError
from django_filters.rest_framework import DjangoFilterBackend
from rest_framework import serializers, viewsets
from rest_framework.exceptions import ValidationError
from rest_framework.pagination import CursorPagination
from rest_framework.settings import api_settings

from telemetry.errors import suggestion
from telemetry.models.authors import changes_by

LARGEST_PAGE = 1000


class ValidatedSerializer(serializers.HyperlinkedModelSerializer):
    """Leaves the rules to the model, whose refusal becomes a 400. Refuses a key that it does not know."""

    def to_internal_value(self, data: Any) -> Any:
        if type(data) is dict and (unknown := [key for key in data if key not in self.fields]):
            known = [name for name, field in self.fields.items() if not field.read_only]
            raise ValidationError(
                {key: [f"There is no such field.{suggestion(key, known)}"] for key in unknown[:10]}
            )
        return super().to_internal_value(data)

    def save(self, **kwargs: Any) -> Any:
        try:
            with transaction.atomic():
                return super().save(**kwargs)
        except ModelRefusal as refusal:
            raise _as_response(refusal) from None


class ByCursor(CursorPagination):
    """`{"next", "previous", "results"}`. It never counts the rows."""

    ordering = "id"
    page_size = 100
    page_size_query_param = "page_size"
    max_page_size = LARGEST_PAGE


class ValidatedViewSet(viewsets.ModelViewSet):
    pagination_class: type[ByCursor] = ByCursor
    filter_backends = [DjangoFilterBackend]
    lookup_value_regex = "[0-9]+"

    def perform_create(self, serializer: Any) -> None:
        with changes_by(self.request.user):
            serializer.save()

    perform_update = perform_create

    def perform_destroy(self, instance: Any) -> None:
        try:
            with changes_by(self.request.user):
                instance.delete()
        except ModelRefusal as refusal:
            raise _as_response(refusal) from None
        except ProtectedError as refusal:
            raise _as_response(ModelRefusal(refusal.args[0])) from None


def _as_response(refusal: ModelRefusal) -> ValidationError:
    errors = serializers.as_serializer_error(refusal)
    if NON_FIELD_ERRORS in errors:
        errors[api_settings.NON_FIELD_ERRORS_KEY] = errors.pop(NON_FIELD_ERRORS)
    return ValidationError(errors)
