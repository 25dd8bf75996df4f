from bisect import bisect_right

from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from infrastructure.api.validated import NanosecondsField
from telemetry.cache.latest import corrected, devices_on, latest_of
from telemetry.models import Topic


class LatestSerializer(serializers.Serializer):
    device = serializers.CharField(allow_null=True)
    received = NanosecondsField()
    time = NanosecondsField()
    values = serializers.JSONField()
    simulated = serializers.BooleanField()


class LatestPageSerializer(serializers.Serializer):
    next = serializers.URLField(allow_null=True)
    results = LatestSerializer(many=True)


class LatestQuerySerializer(serializers.Serializer):
    device = serializers.CharField(required=False, trim_whitespace=False, help_text="Only this device.")
    after = serializers.CharField(
        required=False, allow_blank=True, trim_whitespace=False, help_text="Devices after this one."
    )
    page_size = serializers.IntegerField(default=100, min_value=1, max_value=1000)


class LatestView(generics.GenericAPIView):
    """Each device's last values on the topic, in order of device."""

    queryset = Topic.objects.all()
    query_serializer = LatestQuerySerializer
    pagination_class = None

    @extend_schema(parameters=[LatestQuerySerializer], responses=LatestPageSerializer)
    def get(self, request: Request, pk: int) -> Response:
        topic = self.get_object().name
        query = LatestQuerySerializer(data=request.query_params)
        query.is_valid(raise_exception=True)
        asked = query.validated_data
        devices = [asked["device"]] if "device" in asked else devices_on(topic)
        if "after" in asked:
            devices = devices[bisect_right(devices, asked["after"]) :]
        page = devices[: asked["page_size"]]
        more = len(devices) > len(page)
        following = replace_query_param(request.build_absolute_uri(), "after", page[-1]) if more else None
        results = corrected(topic, latest_of(topic, page))
        return Response(LatestPageSerializer({"next": following, "results": results}).data)
