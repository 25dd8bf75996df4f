from typing import Any

from django.http import HttpResponseBase
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.exceptions import PermissionDenied, ValidationError
from rest_framework.filters import OrderingFilter
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.request import Request
from rest_framework.response import Response

from data_collection.api.log_events import as_event, log_events, log_trial
from data_collection.api.trial_field import TrialField
from data_collection.event_feeds.filters import EventFilter
from data_collection.event_feeds.live import follow
from data_collection.event_feeds.records import csv_file, json_lines_file
from data_collection.models import Event, EventType
from data_collection.models.event_types import Level
from infrastructure.api.filters import StrictFilters
from infrastructure.api.validated import DeviceField, MomentField, ValidatedSerializer, ValidatedViewSet


class EventTypeSerializer(ValidatedSerializer):
    class Meta:
        model = EventType
        fields = ["id", "url", "name", "level", "description", "retention"]


class EventTypeViewSet(ValidatedViewSet):
    queryset = EventType.objects.all()
    serializer_class = EventTypeSerializer
    filterset_fields = ["name", "level"]


class OriginSerializer(serializers.Serializer):
    generator = serializers.CharField(source="origin_generator")
    version = serializers.IntegerField(source="origin_version")
    run = serializers.IntegerField(source="origin_run")

    def get_attribute(self, event: Event) -> Event | None:
        return event if event.origin_generator else None


class EventSerializer(ValidatedSerializer):
    event_type_name = serializers.CharField(source="event_type.name", read_only=True)
    level = serializers.ChoiceField(Level.choices, read_only=True)
    device = DeviceField()
    start_datetime = MomentField(required=False)
    fired_datetime = MomentField(required=False)
    end_datetime = MomentField(required=False, allow_null=True)
    trial = TrialField("fired_datetime")
    origin = OriginSerializer(read_only=True, allow_null=True)

    class Meta:
        model = Event
        fields = [
            *("id", "url", "event_type", "event_type_name", "level"),
            *("trigger", "trigger_key", "rule_version"),
            *("device", "start_datetime", "fired_datetime", "end_datetime", "received_datetime"),
            *("is_open", "end_reason", "rises", "retracted", "late", "metadata", "values", "simulated"),
            *("origin", "acknowledged_by", "acknowledged_at", "note", "trial"),
        ]

    def to_representation(self, instance: Event) -> dict[str, Any]:
        shown = super().to_representation(instance)
        return shown if instance.trigger else shown | {"trigger": None}

    def update(self, instance: Event, validated_data: dict[str, Any]) -> Event:
        """What a trigger recorded is evidence. Only those who could delete it may change it."""
        changed = {name for name, value in validated_data.items() if value != getattr(instance, name)}
        may_delete = self.context["request"].user.has_perm("data_collection.delete_event")
        if instance.trigger_key and changed - {"note"} and not may_delete:
            raise PermissionDenied("Your role may change only the note of an event that a trigger fired.")
        return super().update(instance, validated_data)


class _WhateverIsAccepted(BaseContentNegotiation):
    """The URL says what a file or a stream is, and a refusal is JSON."""

    def select_renderer(self, request: Request, renderers: Any, format_suffix: Any = None) -> Any:
        return renderers[0], renderers[0].media_type


def _feed(media_type: str) -> Any:
    described = extend_schema(filters=True, responses={(200, media_type): str})
    routed = action(
        detail=False,
        content_negotiation_class=_WhateverIsAccepted,
        filter_backends=[StrictFilters],
        ordering_fields=None,
        pagination_class=None,
    )
    return lambda view: described(routed(view))


class EventViewSet(ValidatedViewSet):
    queryset = Event.objects.select_related("event_type", "trigger")
    serializer_class = EventSerializer
    filter_backends = [StrictFilters, OrderingFilter]
    filterset_class = EventFilter
    # Ids only: a cursor needs an order without ties, and a burst gives thousands of events one time.
    ordering_fields = ["id"]
    ordering = "-id"

    def list(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        if not (trial := log_trial(request.query_params)):
            return super().list(request, *args, **kwargs)
        naming_it = self.filter_queryset(self.get_queryset())  # which also checks the query
        page: Any = self.paginate_queryset(log_events(trial, request.query_params))
        events = [*(() if request.query_params.get("cursor") else naming_it), *map(as_event, page)]
        return self.get_paginated_response(self.get_serializer(events, many=True).data)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def acknowledge(self, request: Request, pk: Any) -> Response:
        """Records that you have seen it. The first to do so stays on record."""
        Event.objects.filter(pk=self.get_object().pk).acknowledge(request.user)
        return Response(self.get_serializer(self.get_object()).data)

    @_feed("text/csv")
    def csv(self, request: Request) -> HttpResponseBase:
        """All that match, oldest first, as a file that is safe to open in a spreadsheet."""
        return csv_file(self._selected())

    @_feed("application/jsonl")
    def jsonl(self, request: Request) -> HttpResponseBase:
        """All that match, oldest first, one on each line."""
        return json_lines_file(self._selected())

    @_feed("text/event-stream")
    def live(self, request: Request) -> HttpResponseBase:
        """Server-sent events: `ongoing`, then each `fired` and `ended`. Resumes from Last-Event-ID or `after`."""
        asked = EventFilter(request.query_params, self.get_queryset()).form
        after = asked.cleaned_data["after"] if asked.is_valid() else None
        return follow(request, self._selected, None if after is None else max(int(after), 0))

    def _selected(self) -> Any:
        if trial := log_trial(self.request.query_params):
            raise ValidationError(
                {"trial": [f"An uploaded log's events are at /api/events/?trial={trial.pk}."]}
            )
        return self.filter_queryset(self.get_queryset())
