from typing import Any

from django_filters import rest_framework as filters
from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from infrastructure.api.pages import ByCursor
from infrastructure.outbox.models import Delivery
from infrastructure.outbox.queue import send_again

_QUEUED = {202: inline_serializer("Queued", {"queued": serializers.IntegerField()})}


class DeliverySerializer(serializers.HyperlinkedModelSerializer):
    event = serializers.IntegerField(source="event_id", allow_null=True)
    payload = serializers.JSONField()
    last_error = serializers.CharField(source="problem")

    class Meta:
        model = Delivery
        fields = [
            *("id", "url", "kind", "destination", "source", "device", "event", "key", "payload"),
            *("state", "attempts", "last_error", "created", "finished"),
        ]


class DeliveryFilter(filters.FilterSet):
    event = filters.NumberFilter("event_id", min_value=0, max_value=2**63 - 1)

    class Meta:
        model = Delivery
        fields = ["state", "kind", "destination", "source", "device"]


class NewestFirst(ByCursor):
    ordering = "-pk"


class DeliveryViewSet(mixins.DestroyModelMixin, viewsets.ReadOnlyModelViewSet):
    """What Tidegate has sent, still owes, or failed to send."""

    queryset = Delivery.with_problems()
    serializer_class = DeliverySerializer
    filterset_class = DeliveryFilter
    pagination_class = NewestFirst
    lookup_value_regex = "[0-9]+"

    @extend_schema(request=None, responses=_QUEUED)
    @action(detail=True, methods=["post"])
    def resend(self, request: Request, pk: Any) -> Response:
        """Sends it again, with the same Idempotency-Key."""
        return Response({"queued": send_again(Delivery.objects.filter(pk=self.get_object().pk))}, 202)

    @extend_schema(request=None, responses=_QUEUED, filters=True)
    @action(detail=False, methods=["post"])
    def resend_failed(self, request: Request) -> Response:
        """Sends again every failed delivery that the filters match."""
        failed = self.filter_queryset(Delivery.objects.filter(state=Delivery.State.FAILED))
        return Response({"queued": send_again(failed)}, 202)
