from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from data_collection.models import Trigger
from data_collection.notifications.deliveries import send_test
from data_collection.notifications.history import health_of
from data_collection.notifications.models import Mute, Notification
from data_collection.notifications.rule import attribute_names
from infrastructure.api.validated import MomentField, ValidatedSerializer, ValidatedViewSet
from infrastructure.outbox.kind import NotDelivered
from telemetry.models import Schedule
from telemetry.where import Where


class _Where(serializers.JSONField):
    """Takes a mapping or text, and shows a mapping."""

    def to_representation(self, value: Any) -> Any:
        return Where.parse(value).as_mapping()


class _AttributeNames(serializers.JSONField):
    def to_representation(self, value: Any) -> Any:
        return list(attribute_names(value))


class _ChoosingSerializer(ValidatedSerializer):
    where = _Where(required=False, allow_null=True, help_text='Such as {"site": "north"}.')
    schedule = serializers.SlugRelatedField(
        slug_field="name", queryset=Schedule.objects.all(), allow_null=True, required=False
    )


class NotificationSerializer(_ChoosingSerializer):
    group_by = _AttributeNames(required=False, allow_null=True, help_text='Such as ["site"].')
    unless_open = serializers.JSONField(
        required=False, allow_null=True, help_text='Such as {"trigger": "power_down", "same": "site"}.'
    )
    problem = serializers.SerializerMethodField(help_text="Why its messages are not getting through.")

    class Meta:
        model = Notification
        fields = [
            *("id", "url", "name", "service_url", "service", "is_active"),
            *("on_fire", "on_end", "level", "event_types", "where", "schedule", "after", "repeat"),
            *("unless_open", "group_by", "group_for", "title", "body", "timezone", "problem"),
        ]
        extra_kwargs = {"service_url": {"write_only": True}}

    def get_problem(self, notification: Notification) -> str:
        return health_of(notification.pk).problem


class TestOutcomeSerializer(serializers.Serializer):
    detail = serializers.CharField()


class NotificationViewSet(ValidatedViewSet):
    queryset = Notification.objects.prefetch_related("event_types", "schedule", "unless_trigger")
    serializer_class = NotificationSerializer
    filterset_fields = ["name", "is_active"]

    @extend_schema(request=None, responses={200: TestOutcomeSerializer, 424: TestOutcomeSerializer})
    @action(methods=["post"], detail=True)
    def test(self, request: Request, pk: str) -> Response:
        """Sends a made-up event now."""
        try:
            send_test(self.get_object())
        except NotDelivered as failure:
            return Response({"detail": str(failure)}, status.HTTP_424_FAILED_DEPENDENCY)
        return Response({"detail": "The service took the test message."})


class MuteSerializer(_ChoosingSerializer):
    trigger = serializers.SlugRelatedField(
        slug_field="key", queryset=Trigger.objects.all(), allow_null=True, required=False
    )

    class Meta:
        model = Mute
        fields = ["id", "url", "trigger", "device", "where", "schedule", "until", "reason"]

    def get_fields(self) -> dict[str, serializers.Field]:
        """`from` is a keyword of Python's."""
        return super().get_fields() | {"from": MomentField(source="start", required=False, allow_null=True)}


class MuteViewSet(ValidatedViewSet):
    queryset = Mute.objects.select_related("trigger", "schedule")
    serializer_class = MuteSerializer
    filterset_fields = ["device"]
