from typing import Any

from rest_framework import serializers

from infrastructure.api.validated import ValidatedSerializer, ValidatedViewSet
from infrastructure.errors import InputError
from infrastructure.times import format_duration, parse_duration
from workbench.verify.models import Requirement


class _DurationField(serializers.CharField):
    def __init__(self) -> None:
        super().__init__(required=False, allow_null=True, help_text="A duration, such as 5s.")

    def run_validation(self, *args: Any) -> Any:
        try:
            return None if (text := super().run_validation(*args)) is None else parse_duration(text)
        except InputError as mistake:
            raise serializers.ValidationError(mistake.message) from None

    def to_representation(self, value: Any) -> str:
        return format_duration(value)


class RequirementSerializer(ValidatedSerializer):
    min_time = _DurationField()
    max_time = _DurationField()

    class Meta:
        model = Requirement
        fields = [
            "id",
            "url",
            "name",
            "trigger",
            "at_least",
            "at_most",
            "min_time",
            "max_time",
            "description",
        ]


class RequirementViewSet(ValidatedViewSet):
    queryset = Requirement.objects.all()
    serializer_class = RequirementSerializer
    filterset_fields = ["name", "trigger"]
