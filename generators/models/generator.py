import json
import secrets
from dataclasses import replace
from typing import Any

from django.db import models, transaction
from django.utils import timezone

from generators.contract import Surroundings
from generators.definition import Definition, check_no_cycle, topic_with_fields
from generators.kinds import KINDS, find_kind
from generators.models.ordered_json import OrderedJSONField
from generators.models.real_traffic import check_not_real, check_not_reporting, has_real_messages
from generators.models.runs import ACTIVE, GeneratorVersion, Run, Status
from generators.preview import ROWS, Preview, preview
from generators.settings import under, with_path
from infrastructure.errors import InputError, check_key
from infrastructure.models.validated import ValidatedModel, changing_rules, current_author
from telemetry.models import Topic
from telemetry.topic_names import name_clash, pulsar_name
from telemetry.topics import TopicSettings

_TOPIC_FIELDS = ("device_field", "time_field")


def kind_choices() -> list[tuple[str, str]]:
    return [(name, kind.label) for name, kind in KINDS.items()]


def stored_definition(
    source: "Generator | GeneratorVersion", topics: dict[str, TopicSettings] | None = None
) -> Definition:
    """Read against what the database holds now."""
    kind = find_kind(source.kind)
    with under("config"):
        if not isinstance(source.config, dict):
            raise InputError('A config is an object, such as {"sql": "CREATE TABLE ..."}.')
        try:
            resources = kind.stored_resources(source.config)
        except InputError as mistake:
            raise InputError(with_path(mistake), *mistake.path) from None
        surroundings = Surroundings(_stored_topics() if topics is None else topics, resources)
        return Definition(source.key, source.kind, source.config, surroundings, source.deliver)


def _stored_topics() -> dict[str, TopicSettings]:
    return {topic.pulsar_name: topic.to_settings() for topic in Topic.objects.all()}


class Generator(ValidatedModel):
    key = models.CharField(
        max_length=100, unique=True, help_text="Its name in rules files and on its events."
    )
    kind = models.CharField(max_length=20, choices=kind_choices)
    config = OrderedJSONField(default=dict, blank=True)
    deliver = models.BooleanField(
        default=False, help_text="Let its events send webhooks and notifications, as real ones do."
    )
    autostart = models.BooleanField(default=False, help_text="Start a run when it is added or changed.")

    version = models.PositiveIntegerField(default=0, editable=False)
    # The topics' fields that it filled in, by Pulsar name. A later version may choose them anew.
    topic_fields = OrderedJSONField(default=dict, editable=False, blank=True)
    status_fields = ("version", "topic_fields")

    class Meta:
        ordering = ["key"]

    def __str__(self) -> str:
        return self.key

    def save(self, **kwargs: Any) -> None:
        with changing_rules():  # its lock keeps two saves from closing a cycle between them
            super().save(**kwargs)

    def validate(self) -> None:
        check_key(self.key)
        definition = self.definition()
        with under("config"):
            self._check_alongside_others(definition)

    def definition(self) -> Definition:
        return stored_definition(self, self._topics_without_own_fields())

    @property
    def run(self) -> Run | None:
        """The newest."""
        return self.runs.select_related("version").defer("state", "unsent").order_by("id").last()

    @property
    def status(self) -> str:
        run = self.run
        return run.status if run and run.status != Status.ENDED else Status.NEW

    def preview(self, count: int = ROWS) -> Preview:
        definition = self.definition()
        return preview(definition, self.others() if definition.config.inputs else (), count)

    def start(self, *, afresh: bool = False) -> Run:
        """Resumes a paused run, or begins one. With `afresh` it always begins one."""
        from telemetry.history.replay import newest_position

        with transaction.atomic():
            self._lock()
            definition = stored_definition(version := self.versions.latest("number"))
            self._check_devices(definition)
            run = self.run
            if run and run.status in ACTIVE and not afresh:
                resumed = {"status": Status.RUNNING, "note": "", "was_stopped": True, "unpaced_bytes": 0}
                self.runs.filter(status=Status.PAUSED).update(**resumed)
                return self.runs.get(pk=run.pk)
            self._end_run("It was started afresh.")
            self.table_rows.all().delete()
            self.table_changes.all().delete()
            return self.runs.create(
                version=version,
                seed=str(secrets.randbits(63) if definition.seed is None else definition.seed),
                position=newest_position() if definition.config.inputs else None,
            )

    def pause(self) -> None:
        self.runs.filter(status=Status.RUNNING).update(status=Status.PAUSED, note="")

    def after_save(self) -> None:
        self._set_topic_fields()
        status = self.status
        if self._add_version():
            self._end_run("The generator was changed.")
            if status == Status.RUNNING or (self.autostart and status != Status.PAUSED):
                self.start()
        elif self.autostart and not self.runs.exists():
            self.start()

    def _lock(self) -> None:
        Generator.objects.filter(pk=self.pk).update(version=models.F("version"))

    def _end_run(self, reason: str) -> None:
        self.runs.filter(status__in=ACTIVE).update(
            status=Status.ENDED, note=reason, ended=timezone.now(), state=""
        )

    def _add_version(self) -> bool:
        self._lock()
        values = {name: getattr(self, name) for name in ("key", "kind", "config", "deliver")}
        last = self.versions.order_by("number").last()
        if last and all(
            json.dumps(getattr(last, name)) == json.dumps(value) for name, value in values.items()
        ):
            return False
        self.version = last.number + 1 if last else 1
        self.versions.create(number=self.version, author=current_author.get(), **values)
        Generator.objects.filter(pk=self.pk).update(version=self.version)
        return True

    def _check_alongside_others(self, definition: Definition) -> None:
        self._check_devices(definition)
        for written in definition.config.topics:
            topic = definition.surroundings.topic(written.name)
            if topic.name != written.name:
                raise InputError(name_clash(written.name, topic.name), "topic")
            if (
                topic_with_fields(topic, written) != topic
                and not topic.device_field
                and has_real_messages(topic.name)
            ):
                raise InputError(
                    f'"{topic.name}" has real messages that would then be read differently. Use another topic.',
                    "topic",
                )
        if definition.config.inputs:
            check_no_cycle([definition, *self.others()])

    def others(self) -> list[Definition]:
        """Those whose config still holds. One whose assets or file are gone cannot run."""
        found = []
        for other in Generator.objects.exclude(pk=self.pk).exclude(key=self.key):
            try:
                found.append(stored_definition(other))
            except InputError:
                continue
        return found

    def _check_devices(self, definition: Definition) -> None:
        if not definition.config.speaks_for_real_devices:
            check_not_real(definition.config.devices)
        check_not_reporting(definition.stands_in_for())

    def _topics_without_own_fields(self) -> dict[str, TopicSettings]:
        topics = _stored_topics()
        stored = Generator.objects.filter(pk=self.pk).values_list("topic_fields", flat=True).first()
        for key, fields in (stored or {}).items():
            if key in topics and not has_real_messages(topics[key].name):
                own: Any = {name: "" for name, value in fields.items() if getattr(topics[key], name) == value}
                topics[key] = replace(topics[key], **own)
        return topics

    def _set_topic_fields(self) -> None:
        definition = self.definition()
        self.topic_fields = {}
        for written in definition.config.topics:
            before = definition.surroundings.topic(written.name)
            own = {name: getattr(written, name) for name in _TOPIC_FIELDS if not getattr(before, name)}
            self.topic_fields[pulsar_name(written.name)] = own
            topic = Topic.objects.filter(name=written.name).first() or Topic(name=written.name)
            if topic.pk is None or any(getattr(topic, name) != value for name, value in own.items()):
                for name, value in own.items():
                    setattr(topic, name, value)
                topic.save()
        Generator.objects.filter(pk=self.pk).update(topic_fields=self.topic_fields)


def _end_run_of_deleted(instance: Generator, **_: Any) -> None:
    instance._end_run("The generator was deleted.")


models.signals.pre_delete.connect(_end_run_of_deleted, Generator)
