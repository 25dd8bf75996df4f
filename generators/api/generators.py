"""The API of generators, their runs and their recordings."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from generators.models import Generator, LogEntry, Recording, Run, TableChange, TableRow
from generators.preview import MAX_ROWS, ROWS
from generators.settings import not_one_of, under
from infrastructure.api.validated import ValidatedSerializer, ValidatedViewSet
from infrastructure.errors import InputError
from infrastructure.times import to_iso


class RecordingSerializer(serializers.ModelSerializer):
    file = serializers.FileField(write_only=True)

    class Meta:
        model = Recording
        fields = ["digest", "name", "size", "uploaded", "file"]
        read_only_fields = ["digest", "name", "size", "uploaded"]

    def create(self, validated_data: dict[str, Any]) -> Recording:
        with under("file"):
            return Recording.store(validated_data["file"], validated_data["file"].name)


class RecordingViewSet(mixins.CreateModelMixin, mixins.ListModelMixin, viewsets.GenericViewSet):
    """Files to replay. Give a file's `digest` as a replay's `recording`. One that none uses goes after a day."""

    queryset = Recording.objects.all()
    serializer_class = RecordingSerializer
    parser_classes = [MultiPartParser]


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


class GeneratorSerializer(ValidatedSerializer):
    config = serializers.JSONField(required=False, help_text="The kind's settings, as in a rules file.")
    status = serializers.CharField(read_only=True, help_text="new, running, paused or finished.")
    run = RunSerializer(read_only=True, allow_null=True)

    class Meta:
        model = Generator
        fields = ["id", "url", "key", "kind", "config", "deliver", "autostart", "version", "status", "run"]


class DraftSerializer(serializers.Serializer):
    key = serializers.CharField(default="draft")
    kind = serializers.CharField()
    config = serializers.JSONField()


class StartSerializer(serializers.Serializer):
    afresh = serializers.BooleanField(default=False, help_text="Begin a new run, even if one is under way.")


class PreviewQuery(serializers.Serializer):
    limit = serializers.IntegerField(default=ROWS, min_value=1, max_value=MAX_ROWS)


class TableQuery(serializers.Serializer):
    table = serializers.CharField(default="", help_text="Its name, if the generator has several.")


class ChangesQuery(TableQuery):
    after = serializers.IntegerField(default=0, min_value=0, max_value=2**63 - 1, help_text="A change's id.")


class PreviewRowSerializer(serializers.Serializer):
    received = serializers.CharField()
    topic = serializers.CharField()
    payload = serializers.JSONField()


class PreviewSerializer(serializers.Serializer):
    rows = PreviewRowSerializer(many=True)
    log = serializers.ListField(child=serializers.DictField())


class TableRowSerializer(serializers.ModelSerializer):
    class Meta:
        model = TableRow
        fields = ["row"]


class TableChangeSerializer(serializers.ModelSerializer):
    class Meta:
        model = TableChange
        fields = ["id", "time", "change", "row"]


class GeneratorViewSet(ValidatedViewSet):
    queryset = Generator.objects.all()
    serializer_class = GeneratorSerializer
    filterset_fields = ["key", "kind"]
    query_serializer = None

    @extend_schema(request=StartSerializer)
    @action(detail=True, methods=["post"])
    def start(self, request: Request, pk: str) -> Response:
        """Resumes a paused run, or begins one."""
        generator = self.get_object()
        generator.start(**_checked(StartSerializer, request.data))
        return Response(self.get_serializer(generator).data)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def pause(self, request: Request, pk: str) -> Response:
        generator = self.get_object()
        generator.pause()
        return Response(self.get_serializer(generator).data)

    @extend_schema(request=None, parameters=[PreviewQuery], responses=PreviewSerializer)
    @action(detail=True, methods=["get", "post"], query_serializer=PreviewQuery)
    def preview(self, request: Request, pk: str) -> Response:
        """The first rows, on a simulated clock. Nothing is sent."""
        return self._preview(self.get_object())

    @extend_schema(
        operation_id="generators_preview_draft",
        request=DraftSerializer,
        parameters=[PreviewQuery],
        responses=PreviewSerializer,
    )
    @action(detail=False, methods=["post"], url_path="preview")
    def preview_draft(self, request: Request) -> Response:
        """The first rows of a config that is not saved."""
        draft = Generator(**_checked(DraftSerializer, request.data))
        draft.clean_fields()
        return self._preview(draft)

    @extend_schema(parameters=[TableQuery], responses=TableRowSerializer(many=True), filters=False)
    @action(detail=True, query_serializer=TableQuery)
    def table(self, request: Request, pk: str) -> Response:
        """The last row for each primary key."""
        generator, query = self.get_object(), _checked(TableQuery, request.query_params)
        return self._page(
            generator.table_rows.filter(topic=_keyed_topic(generator, query)), TableRowSerializer
        )

    @extend_schema(parameters=[ChangesQuery], responses=TableChangeSerializer(many=True), filters=False)
    @action(detail=True, query_serializer=ChangesQuery)
    def changes(self, request: Request, pk: str) -> Response:
        """The newest inserts and deletes of a table with a primary key, oldest first."""
        generator, query = self.get_object(), _checked(ChangesQuery, request.query_params)
        changes = generator.table_changes.filter(topic=_keyed_topic(generator, query), id__gt=query["after"])
        return self._page(changes, TableChangeSerializer)

    @extend_schema(responses=LogEntrySerializer(many=True), filters=False)
    @action(detail=True)
    def log(self, request: Request, pk: str) -> Response:
        """Audit entries and errors, oldest first."""
        return self._page(self.get_object().log.all(), LogEntrySerializer)

    def _page(self, rows: QuerySet, serializer: type[serializers.Serializer]) -> Response:
        return self.get_paginated_response(serializer(self.paginate_queryset(rows), many=True).data)

    def _preview(self, generator: Generator) -> Response:
        found = generator.preview(_checked(PreviewQuery, self.request.query_params)["limit"])
        rows = [
            {"received": to_iso(at), "topic": topic, "payload": payload} for at, topic, payload in found.rows
        ]
        log = [
            {"time": to_iso(line.time), "level": line.level, "message": line.message} for line in found.log
        ]
        return Response({"rows": rows, "log": log})


def _checked(serializer: type[serializers.Serializer], data: Any) -> dict[str, Any]:
    given = serializer(data=data)
    given.is_valid(raise_exception=True)
    return given.validated_data


def _keyed_topic(generator: Generator, query: dict[str, Any]) -> str:
    tables = generator.definition().config.tables
    topics = {table.name.casefold(): table.topic for table in tables if table.primary_key}
    name = query["table"].casefold()
    if not topics:
        raise InputError("This generator has no table with a primary key.")
    if not name and len(topics) > 1:
        raise InputError(f"Choose with ?table=: {', '.join(topics)}.", "table")
    if name and name not in topics:
        raise not_one_of(query["table"], topics, "a table with a primary key", "table")
    return topics[name or next(iter(topics))]
