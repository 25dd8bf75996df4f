from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from data_collection.models import Trigger
from data_collection.notifications.deliveries import send_test
from data_collection.notifications.models import Mute, Notification
from infrastructure.api.validated import ValidatedSerializer, ValidatedViewSet
from infrastructure.outbox.kind import NotDelivered


class NotificationSerializer(ValidatedSerializer):
    class Meta:
        model = Notification
        fields = [
            *("id", "url", "name", "service_url", "service", "is_active"),
            *("on_fire", "on_end", "level", "event_types", "title", "body", "timezone", "group_for"),
        ]
        extra_kwargs = {"service_url": {"write_only": True}}


class TestOutcomeSerializer(serializers.Serializer):
    detail = serializers.CharField()


class NotificationViewSet(ValidatedViewSet):
    queryset = Notification.objects.prefetch_related("event_types")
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


class MuteSerializer(ValidatedSerializer):
    trigger = serializers.SlugRelatedField(
        slug_field="key", queryset=Trigger.objects.all(), allow_null=True, required=False
    )

    class Meta:
        model = Mute
        fields = ["id", "url", "trigger", "device", "until", "reason"]


class MuteViewSet(ValidatedViewSet):
    queryset = Mute.objects.select_related("trigger")
    serializer_class = MuteSerializer
    filterset_fields = ["device"]
