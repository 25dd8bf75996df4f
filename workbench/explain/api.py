from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.exceptions import Throttled
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from infrastructure.errors import InputError
from infrastructure.times import to_iso
from workbench.explain.answer import Answer, explain
from workbench.explain.findings import Reason
from workbench.explain.rule_test import rule_test_of
from workbench.replay.budget import BusyError, replay_budget

RETRY_SECONDS = 3


class QuestionSerializer(serializers.Serializer):
    trigger = serializers.CharField(help_text="The trigger's key.")
    device = serializers.CharField(
        default="", allow_blank=True, trim_whitespace=False, help_text="Needed if there are several."
    )
    at = serializers.CharField(
        default="",
        allow_blank=True,
        help_text="A time, or a length such as 10m for that long ago. Empty: now.",
    )
    test = serializers.BooleanField(
        default=False, help_text="Adds `rule_test`, the stretch as a file for `tidegate test`."
    )


class FindingSerializer(serializers.Serializer):
    reason = serializers.ChoiceField([reason.value for reason in Reason])
    text = serializers.CharField()
    event = serializers.IntegerField(allow_null=True)


class PartSerializer(serializers.Serializer):
    text = serializers.CharField()
    result = serializers.BooleanField(allow_null=True)
    values = serializers.JSONField()
    details = serializers.CharField()


class AnswerSerializer(FindingSerializer):
    trigger = serializers.CharField()
    version = serializers.IntegerField()
    device = serializers.CharField(allow_null=True)
    at = serializers.DateTimeField()
    also = FindingSerializer(many=True)
    parts = PartSerializer(many=True)
    rule_test = serializers.CharField(required=False)


def as_json(answer: Answer) -> dict[str, Any]:
    first, *others = FindingSerializer(answer.findings, many=True).data
    return {
        "trigger": answer.trigger.key,
        "version": answer.trace.version.number if answer.trace else answer.trigger.version,
        "device": answer.device,
        "at": to_iso(answer.at),
        **first,
        "also": others,
        "parts": PartSerializer([part for part in answer.parts if not part.joins], many=True).data,
    }


def as_rule_test(answer: Answer) -> str:
    if answer.trace is None:
        raise InputError(f"There is no stretch to save. {answer.findings[-1].text}")
    return rule_test_of(answer.trace)


class ExplainView(APIView):
    """Why a trigger did or did not fire for a device at a moment, from a replay of history."""

    @extend_schema(parameters=[QuestionSerializer], responses=AnswerSerializer)
    def get(self, request: Request) -> Response:
        question = QuestionSerializer(data=request.query_params)
        question.is_valid(raise_exception=True)
        asked = question.validated_data
        try:
            with replay_budget() as budget:
                answer = explain(asked["trigger"], asked["device"], asked["at"], budget)
                return Response(
                    as_json(answer) | ({"rule_test": as_rule_test(answer)} if asked["test"] else {})
                )
        except BusyError as busy:
            raise Throttled(RETRY_SECONDS, busy.message) from None
