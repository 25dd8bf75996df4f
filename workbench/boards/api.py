from typing import Any

from rest_framework import serializers

from infrastructure.api.validated import ValidatedSerializer, ValidatedViewSet
from workbench.boards.board import SETTINGS
from workbench.boards.models import Board


class WhereField(serializers.CharField):
    """Also takes an object, such as {"site": "north"}, which the model turns into text."""

    def to_internal_value(self, data: Any) -> Any:
        return data if isinstance(data, dict) else super().to_internal_value(data)


class BoardSerializer(ValidatedSerializer):
    where = WhereField(required=False, allow_blank=True)

    class Meta:
        model = Board
        fields = ["id", "url", *SETTINGS]


class BoardViewSet(ValidatedViewSet):
    queryset = Board.objects.all()
    serializer_class = BoardSerializer
    filterset_fields = ["name"]
