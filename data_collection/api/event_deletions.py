from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request
from rest_framework.response import Response

from data_collection.deleting import preview, request_deletion
from data_collection.models import EventDeletion
from infrastructure.access.api import ScopeOrModelPermission
from infrastructure.access.tokens import TokenHolder
from infrastructure.api.validated import ValidatedSerializer


class _FilterValue(serializers.CharField):
    def to_internal_value(self, data: Any) -> str:
        return super().to_internal_value(str(data).lower() if isinstance(data, bool) else data)


class EventDeletionSerializer(ValidatedSerializer):
    filters = serializers.DictField(
        child=_FilterValue(trim_whitespace=False, max_length=1000),
        default=dict,
        help_text="As /api/events/ takes them.",
    )
    through = serializers.IntegerField(
        required=False, min_value=0, help_text="The last event id that may go. By default, the newest."
    )
    all = serializers.BooleanField(default=False, write_only=True, help_text="Needed if there is no filter.")
    dry_run = serializers.BooleanField(default=False, write_only=True, help_text="Only say what would go.")

    class Meta:
        model = EventDeletion
        read_only_fields = ["state", "expected", "deleted", "requested_by", "requested_at", "finished_at"]
        fields = ["id", "url", "filters", "through", "all", "dry_run", *read_only_fields]

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if not (attrs["filters"] or attrs["all"]):
            raise serializers.ValidationError({"filters": ['Give a filter, or "all": true for every event.']})
        return attrs


class DeletionPreviewSerializer(serializers.Serializer):
    count = serializers.IntegerField()
    open_kept = serializers.IntegerField()
    first_fired = serializers.DateTimeField(allow_null=True)
    last_fired = serializers.DateTimeField(allow_null=True)
    by_trigger = serializers.DictField(child=serializers.IntegerField())
    through = serializers.IntegerField()


class _MayDeleteEvents(ScopeOrModelPermission):
    def has_permission(self, request: Request, view: Any) -> bool:
        if (
            request.method in SAFE_METHODS
            or isinstance(request.auth, TokenHolder)
            or not request.user.is_authenticated
        ):
            return super().has_permission(request, view)
        return request.user.has_perm("data_collection.delete_event")


class EventDeletionViewSet(viewsets.ReadOnlyModelViewSet):
    """Deleting events by filter. The worker does it in the background, and leaves open events."""

    queryset = EventDeletion.objects.all()
    serializer_class = EventDeletionSerializer
    permission_classes = [_MayDeleteEvents]
    filterset_fields = ["state"]

    @extend_schema(responses={200: DeletionPreviewSerializer, 202: EventDeletionSerializer})
    def create(self, request: Request) -> Response:
        if request.query_params.keys() - {"format"}:  # a `?dry_run=true` that was ignored would delete
            raise serializers.ValidationError(
                {"detail": "Give the filters and options in the body, not in the URL."}
            )
        given = self.get_serializer(data=request.data)
        given.is_valid(raise_exception=True)
        asked = given.validated_data
        if asked["dry_run"]:
            return Response(DeletionPreviewSerializer(preview(asked["filters"])).data)
        deletion = request_deletion(asked["filters"], request.user, asked.get("through"))
        return Response(self.get_serializer(deletion).data, 202)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def cancel(self, request: Request, pk: Any) -> Response:
        """Stops it. What is deleted stays so."""
        (deletion := self.get_object()).cancel()
        return Response(self.get_serializer(deletion).data)
