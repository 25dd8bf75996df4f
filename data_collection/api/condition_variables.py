from data_collection.models import ConditionVariable
from infrastructure.api.validated import ValidatedSerializer, ValidatedViewSet


class ConditionVariableSerializer(ValidatedSerializer):
    class Meta:
        model = ConditionVariable
        fields = ["id", "url", "name", "description", "variable"]


class ConditionVariableViewSet(ValidatedViewSet):
    queryset = ConditionVariable.objects.all()
    serializer_class = ConditionVariableSerializer
    filterset_fields = ["name"]
