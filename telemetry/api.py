"""The API of topics, devices, zones, schedules and rejected messages."""

from typing import Any

from django_filters import rest_framework as filters
from rest_framework import serializers, viewsets

from infrastructure.api.filters import YesNoFilter
from infrastructure.api.validated import NanosecondsField, ValidatedSerializer, ValidatedViewSet
from infrastructure.errors import InputError
from telemetry.models import Device, RejectedMessage, Schedule, Topic, Zone
from telemetry.models.devices import filter_where
from telemetry.topics import ODDITIES
from telemetry.where import Where


class WhereFilter(filters.CharFilter):
    """`?where=site:north`, on a column that names a device."""

    def __init__(self, column: str) -> None:
        super().__init__(column, label="Devices with these attributes, such as site:north,kind:pump.")

    def filter(self, rows: Any, text: str) -> Any:
        try:
            return filter_where(rows, Where.parse(text), self.field_name)
        except InputError as mistake:
            raise mistake.under("where") from None


class TopicSerializer(ValidatedSerializer):
    last_received = NanosecondsField()
    suggested_max_delay = serializers.CharField(read_only=True)
    doubts = serializers.JSONField(source="open_doubts", read_only=True)

    class Meta:
        model = Topic
        fields = [
            *("id", "url", "name", "pulsar_name", "device_field", "time_field", "time_unit", "timezone"),
            *("each", "fields", "max_delay", "retention", "messages", *ODDITIES, "examples", "doubts"),
            *("last_received", "suggested_max_delay"),
        ]


class TopicViewSet(ValidatedViewSet):
    queryset = Topic.objects.all()
    serializer_class = TopicSerializer
    filterset_fields = ["name"]


class DeviceSerializer(ValidatedSerializer):
    class Meta:
        model = Device
        fields = ["id", "url", "name", "attributes", "expected_on", "retired"]


class DeviceFilter(filters.FilterSet):
    name = filters.CharFilter()
    retired = YesNoFilter()
    where = WhereFilter("name")


class DeviceViewSet(ValidatedViewSet):
    queryset = Device.objects.all()
    serializer_class = DeviceSerializer
    filterset_class = DeviceFilter


class ZoneSerializer(ValidatedSerializer):
    class Meta:
        model = Zone
        fields = ["id", "url", "name", "geojson"]


class ZoneViewSet(ValidatedViewSet):
    queryset = Zone.objects.all()
    serializer_class = ZoneSerializer
    filterset_fields = ["name"]


class ScheduleSerializer(ValidatedSerializer):
    class Meta:
        model = Schedule
        fields = ["id", "url", "name", "timezone", "times"]


class ScheduleViewSet(ValidatedViewSet):
    queryset = Schedule.objects.all()
    serializer_class = ScheduleSerializer
    filterset_fields = ["name"]


class RejectedMessageSerializer(serializers.HyperlinkedModelSerializer):
    class Meta:
        model = RejectedMessage
        fields = ["id", "url", "topic", "received", "reason", "payload"]


class RejectedMessageViewSet(viewsets.ReadOnlyModelViewSet):
    queryset = RejectedMessage.objects.all()
    serializer_class = RejectedMessageSerializer
    filterset_fields = ["topic"]
