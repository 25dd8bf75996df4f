from rest_framework import serializers, viewsets

from generators.models import LogEntry, Run


class RunSerializer(serializers.HyperlinkedModelSerializer):
    generator_key = serializers.CharField(source="version.key")
    version = serializers.IntegerField(source="version.number")

    class Meta:
        model = Run
        fields = [
            *("id", "url", "generator", "generator_key", "version", "seed", "status", "note"),
            *("started", "ended", "messages", "counts"),
        ]


class RunWithConfigSerializer(RunSerializer):
    kind = serializers.CharField(source="version.kind")
    config = serializers.JSONField(source="version.config")
    deliver = serializers.BooleanField(source="version.deliver")

    class Meta(RunSerializer.Meta):
        fields = [*RunSerializer.Meta.fields, "kind", "config", "deliver"]


class RunViewSet(viewsets.ReadOnlyModelViewSet):
    """A simulated event names its run, and the run has the config and seed that made it."""

    queryset = Run.objects.select_related("version").defer("state", "unsent")
    serializer_class = RunWithConfigSerializer
    filterset_fields = ["generator", "status"]


class LogEntrySerializer(serializers.ModelSerializer):
    class Meta:
        model = LogEntry
        fields = ["id", "run", "time", "level", "message"]
