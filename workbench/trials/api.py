"""Campaigns, scenarios, trials and uploads over REST."""

from collections import Counter
from functools import cached_property
from typing import Any

import orjson
from django.db.models import Count
from django.http import HttpResponseBase, StreamingHttpResponse
from django.utils.http import content_disposition_header
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from data_collection.models import Campaign, Event, EventType, Scenario, Trial
from infrastructure.access.api import ScopeOrModelPermission
from infrastructure.api.validated import MomentField, ValidatedSerializer, ValidatedViewSet
from infrastructure.errors import InputError
from workbench.trials import uploads
from workbench.trials.models import Upload, evaluation_of, is_planned, state_of, with_results
from workbench.trials.planning import evaluate_again
from workbench.trials.results import stored_run, verdict_of
from workbench.trials.rules import set_rules


class CampaignSerializer(ValidatedSerializer):
    start_datetime = MomentField(required=False)
    end_datetime = MomentField(required=False, allow_null=True)
    rules = serializers.CharField(
        source="own_rules.text",
        required=False,
        allow_blank=True,
        allow_null=True,
        trim_whitespace=False,
        help_text="A rules file that judges its trials. Null: the stored requirements do.",
    )

    class Meta:
        model = Campaign
        fields = ["id", "url", "name", "description", "start_datetime", "end_datetime", "rules"]

    def create(self, validated_data: dict[str, Any]) -> Campaign:
        return self.update(Campaign(), validated_data)

    def update(self, instance: Campaign, validated_data: dict[str, Any]) -> Campaign:
        rules = validated_data.pop("own_rules", None)
        super().update(instance, validated_data)
        if rules:
            try:
                set_rules(instance, rules["text"] or "")
            except InputError as mistake:
                raise InputError(str(mistake), "rules") from None
            instance.refresh_from_db()
        return instance


class CampaignViewSet(ValidatedViewSet):
    queryset = Campaign.objects.select_related("own_rules")
    serializer_class = CampaignSerializer
    filterset_fields = ["name"]


class ScenarioSerializer(ValidatedSerializer):
    class Meta:
        model = Scenario
        fields = ["id", "url", "name", "description", "time_limit"]


class ScenarioViewSet(ValidatedViewSet):
    queryset = Scenario.objects.all()
    serializer_class = ScenarioSerializer
    filterset_fields = ["name"]


class TrialSerializer(ValidatedSerializer):
    name = serializers.CharField(source="__str__", read_only=True)
    start_datetime = MomentField(required=False)
    end_datetime = MomentField(required=False, allow_null=True)
    current = serializers.BooleanField(required=False, help_text="It is the latest that is running.")
    state = serializers.SerializerMethodField(help_text="Of its verdicts: waiting, evaluating or done.")
    progress = serializers.SerializerMethodField()
    verdict = serializers.SerializerMethodField()

    class Meta:
        model = Trial
        fields = [
            *("id", "url", "name", "campaign", "scenario", "id_major", "id_minor", "id_micro"),
            *("start_datetime", "end_datetime", "note", "labels", "current", "log"),
            *("state", "progress", "verdict"),
        ]

    @cached_property
    def _is_planned(self) -> bool:
        return is_planned()

    def get_unique_together_constraints(self, model: Any) -> Any:
        return ()  # the model checks its number, once it has one

    def get_state(self, trial: Trial) -> str:
        return state_of(trial, self._is_planned)

    def get_progress(self, trial: Trial) -> float:
        return round(evaluation_of(trial).progress, 3)

    def get_verdict(self, trial: Trial) -> str | None:
        return verdict_of(stored_run(trial))

    def create(self, validated_data: dict[str, Any]) -> Trial:
        return self.update(Trial(), validated_data)

    def update(self, instance: Trial, validated_data: dict[str, Any]) -> Trial:
        """Mole's clients send `current`. It is taken where the times agree with it."""
        shown, asked = instance.pk and instance.current, validated_data.pop("current", None)
        super().update(instance, validated_data)
        if asked not in (None, shown, instance.current):
            raise InputError(
                "The current trial is the latest whose start and end cover now. Set those, or POST to its stop/.",
                "current",
            )
        return instance


class TrialViewSet(ValidatedViewSet):
    """To start a live trial, create one."""

    queryset = with_results(Trial.objects.all())
    serializer_class = TrialSerializer
    filterset_fields = ["campaign", "scenario", "id_major", "id_minor", "id_micro"]

    @action(detail=False, filter_backends=[])
    def current(self, request: Request) -> Response:
        """The latest that is running."""
        return self._first(with_results(Trial.objects.running()), "No trial is running.")

    @extend_schema(filters=True)
    @action(detail=False)
    def latest(self, request: Request) -> Response:
        """The one that started last."""
        return self._first(self.filter_queryset(self.get_queryset()), "There is no trial.")

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def stop(self, request: Request, pk: Any) -> Response:
        """Ends it now, if it is running."""
        self.get_object().stop()
        return self.retrieve(request)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def evaluate(self, request: Request, pk: Any) -> Response:
        """Has it judged again, as after its evaluation failed. A change of rules needs no such call."""
        evaluate_again(self.get_object().pk)
        return self.retrieve(request)

    @extend_schema(responses=OpenApiTypes.OBJECT)
    @action(detail=True)
    def event_count(self, request: Request, pk: Any) -> Response:
        """`total_events`, and `by_type` with every event type."""
        trial = self.get_object()
        counts = Counter(dict.fromkeys(EventType.objects.order_by("name").values_list("name", flat=True), 0))
        events = trial.own(Event.objects.order_by(), "fired_datetime")
        counts.update(dict(events.values_list("event_type__name").annotate(Count("id"))))
        if trial.log and (result := evaluation_of(trial).result):
            counts.update(result["by_type"])
        return Response({"total_events": counts.total(), "by_type": counts})

    @extend_schema(responses=OpenApiTypes.OBJECT)
    @action(detail=True)
    def verdicts(self, request: Request, pk: Any) -> Response:
        """Its verdicts and each trigger's first events, as `verify --format jsonl` has them."""
        trial = self.get_object()
        evaluation, run = evaluation_of(trial), stored_run(trial)
        return Response(
            {
                "state": state_of(trial, is_planned()),
                "evaluated_at": evaluation.evaluated_at,
                "verdict": verdict_of(run),
                "error": (run.error or None) if run else None,
                "notes": run.notes if run else [],
                "verdicts": [run.verdict_json(verdict) for verdict in run.verdicts] if run else [],
                "events": orjson.loads(evaluation.events) if run else [],
            }
        )

    @extend_schema(responses={(200, "application/octet-stream"): OpenApiTypes.BINARY})
    @action(detail=True)
    def log(self, request: Request, pk: Any) -> HttpResponseBase:
        """The file, as it was uploaded."""
        if not (upload := getattr(self.get_object(), "upload", None)):
            raise NotFound("This trial has no log.")
        headers = {
            "Content-Disposition": content_disposition_header(True, upload.name),
            "Content-Length": upload.size,
        }
        return StreamingHttpResponse(uploads.content_of(upload), "application/octet-stream", headers=headers)

    def _first(self, trials: Any, otherwise: str) -> Response:
        if (trial := trials.first()) is None:
            raise NotFound(otherwise)
        return Response(self.get_serializer(trial).data)


class UploadSerializer(ValidatedSerializer):
    options = serializers.DictField(child=serializers.CharField(), required=False)
    part_size = serializers.SerializerMethodField()

    class Meta:
        model = Upload
        fields = [
            "id",
            "url",
            "name",
            "size",
            "campaign",
            "scenario",
            "options",
            "part_size",
            "received",
            "state",
        ]
        read_only_fields = ["received", "state"]

    def get_part_size(self, upload: Upload) -> int:
        return uploads.PART_SIZE

    def create(self, validated_data: dict[str, Any]) -> Upload:
        return uploads.begin(**validated_data)


class FinishedSerializer(serializers.Serializer):
    trial = TrialSerializer()
    is_new = serializers.BooleanField(help_text="False if the same log was a trial already.")
    page = serializers.URLField()


class _MayAddTrials(ScopeOrModelPermission):
    def has_permission(self, request: Request, view: Any) -> bool:
        if request.auth is None and request.user.is_authenticated and request.method != "GET":
            return request.user.has_perm("data_collection.add_trial")
        return super().has_permission(request, view)


class UploadViewSet(mixins.CreateModelMixin, mixins.RetrieveModelMixin, viewsets.GenericViewSet):
    """Create one, PUT its parts, and finish it."""

    queryset = Upload.objects.all()
    serializer_class = UploadSerializer
    permission_classes = [_MayAddTrials]

    @extend_schema(request={"application/octet-stream": OpenApiTypes.BINARY}, responses={204: None})
    @action(detail=True, methods=["put"], url_path=r"parts/(?P<number>[0-9]{1,9})")
    def part(self, request: Request, pk: Any, number: str) -> Response:
        """`part_size` bytes of the log, from `number` times that. It is safe to repeat."""
        # Not `body`: a request lives until the next search for cycles, and would keep each part in memory.
        uploads.add_part(self.get_object(), int(number), request.read(uploads.PART_SIZE + 1))
        return Response(status=204)

    @extend_schema(request=None, responses=FinishedSerializer)
    @action(detail=True, methods=["post"])
    def finish(self, request: Request, pk: Any) -> Response:
        """Makes the trial. It is safe to repeat."""
        trial, is_new = uploads.finish(self.get_object())
        found = {
            "trial": trial,
            "is_new": is_new,
            "page": request.build_absolute_uri(trial.get_absolute_url()),
        }
        return Response(FinishedSerializer(found, context=self.get_serializer_context()).data)

    def destroy(self, request: Request, pk: Any) -> Response:
        """Gives it up."""
        uploads.cancel(self.get_object())
        return Response(status=204)
