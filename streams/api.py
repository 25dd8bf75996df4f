from contextlib import suppress
from typing import Any

from rest_framework import serializers

from infrastructure.api.validated import ValidatedSerializer, ValidatedViewSet
from infrastructure.errors import InputError
from infrastructure.times import SECOND
from streams.models import Stream
from streams.rule import parse_stream


class StreamSerializer(ValidatedSerializer):
    name = serializers.CharField(
        required=False, help_text="Taken from the statement. If given, it must agree."
    )
    has_forward_credentials = serializers.SerializerMethodField()
    lag_seconds = serializers.SerializerMethodField()

    class Meta:
        model = Stream
        fields = [
            *("id", "url", "name", "statement", "description", "is_active", "source", "target"),
            *("forward_url", "forward_credentials", "has_forward_credentials"),
            *(*Stream.COUNTS, "open_windows", "lag_seconds", "last_error"),
        ]
        extra_kwargs = {"forward_credentials": {"write_only": True}}

    def get_has_forward_credentials(self, stream: Stream) -> bool:
        return bool(stream.forward_credentials)

    def get_lag_seconds(self, stream: Stream) -> float | None:
        """How long after its own time the latest point arrived."""
        return None if stream.lag is None else stream.lag / SECOND

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        name = attrs.pop("name", None)
        if name is not None and name != getattr(self.instance, "name", None):
            statement = attrs.get("statement") or getattr(self.instance, "statement", "")
            with suppress(InputError):  # which the model reports
                if parse_stream(statement).name != name:
                    raise serializers.ValidationError(
                        {"name": "The statement gives the stream another name."}
                    )
        return attrs


class StreamViewSet(ValidatedViewSet):
    queryset = Stream.objects.all()
    serializer_class = StreamSerializer
    filterset_fields = ["name", "source", "target", "is_active"]
