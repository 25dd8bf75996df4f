import json
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

from django.db import models
from django.dispatch import receiver

from infrastructure.errors import InputError
from infrastructure.models.validated import RuleModel, changing_rules
from infrastructure.times import EARLIEST, NEVER
from streams.chains import in_order
from streams.forward_target import check_credentials, write_url
from streams.rule import MAX_NAME_LENGTH, StreamRule, parse_stream
from telemetry.history.models import StoredChunk
from telemetry.models import Topic
from telemetry.topic_names import MAX_TOPIC_LENGTH, name_clash, pulsar_name

MAX_STREAMS = 1_000
EVERY_FIELD = ""  # as a column's name: a filter's `SELECT *`


def _count(title: str | None = None) -> models.BigIntegerField:
    return models.BigIntegerField(title, default=0, editable=False)


class Stream(RuleModel):
    """The statement says all about it. Its name, source and target are copied from there."""

    statement = models.TextField(
        help_text='Such as: CREATE STREAM volts INTO "/robot/volts_1m" ON SELECT mean(volts) '
        'FROM "/robot/power" GROUP BY time(1m), robot'
    )
    name = models.CharField(max_length=MAX_NAME_LENGTH, unique=True, editable=False, blank=True)
    source = models.CharField(max_length=MAX_TOPIC_LENGTH, editable=False, blank=True)
    target = models.CharField(max_length=MAX_TOPIC_LENGTH, editable=False, blank=True)
    description = models.TextField(blank=True)
    is_active = models.BooleanField(default=True, help_text="Switching it off drops its open windows.")
    forward_url = models.CharField(
        "forward to",
        max_length=2000,
        blank=True,
        help_text="An InfluxDB or openGemini that also gets the rows: http://influx:8086/write?db=rollups",
    )
    forward_credentials = models.CharField(
        max_length=2000, blank=True, help_text="user:password, or a token. Never shown again or exported."
    )
    changed_at = models.BigIntegerField(default=EARLIEST, editable=False)  # NEVER while it is switched off

    points = _count()
    rows = _count()
    late_points = _count()
    corrected_rows = _count()
    skipped_values = _count("values that were no number")
    over_limit = _count("left out by a limit")
    open_windows = _count()
    lag = models.BigIntegerField(null=True, editable=False, blank=True)
    last_error = models.TextField(blank=True, editable=False)
    claimed_until = _count()  # by whoever is correcting or rebuilding its rows

    COUNTS = ("points", "rows", "late_points", "corrected_rows", "skipped_values", "over_limit")
    status_fields = (*COUNTS, "open_windows", "lag", "last_error", "claimed_until")
    _stored_credentials: object = None

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @classmethod
    def from_db(cls, *args: Any, **kwargs: Any) -> Self:
        row = super().from_db(*args, **kwargs)
        row._stored_credentials = row.__dict__.get("forward_credentials")
        return row

    def to_rule(self) -> StreamRule:
        return replace(parse_stream(self.statement), serial=self.pk or 0, changed_at=self.changed_at)

    def save(self, **kwargs: Any) -> None:
        with changing_rules():
            before = Stream.objects.filter(pk=self.pk).first()
            super().save(**kwargs)
            if before and before.statement != self.statement:
                _remember_columns(before, self.name)

    def columns(self) -> set[str]:
        with suppress(InputError):
            rule = self.to_rule()
            return {column.name for column in rule.columns} | ({EVERY_FIELD} if rule.all_fields else set())
        return set()

    def former_columns(self) -> set[str]:
        """What it once wrote to its target, unless another stream writes that now."""
        kept = FormerColumns.objects.filter(stream=self.name, target=self.target).first()
        if kept is None:
            return set()
        others = Stream.objects.filter(target=self.target).exclude(pk=self.pk)
        return set(json.loads(kept.names)).difference(*(other.columns() for other in others))

    def validate(self) -> None:
        self.statement = self.statement.replace("\r\n", "\n").strip()
        try:
            rule = self.to_rule()
            self.name, self.source, self.target = rule.name, rule.source, rule.target
            self._check_among_others(rule)
        except InputError as mistake:
            raise mistake.under("statement") from None
        self._check_forwarding()
        if not self.is_active:
            self.changed_at = NEVER
        elif (
            self.changed_at == NEVER
            or Stream.objects.filter(pk=self.pk).exclude(statement=self.statement).exists()
            or (self._state.adding and _has_history(self.source, self.target))
        ):
            self.changed_at = time.time_ns()

    def after_save(self) -> None:
        self._stored_credentials = self.forward_credentials
        if not self.is_active:
            Stream.objects.filter(pk=self.pk).update(open_windows=0)

    def _check_among_others(self, rule: StreamRule) -> None:
        others = Stream.objects.exclude(pk=self.pk)
        if others.filter(name=rule.name).exists():
            raise InputError(f'A stream named "{rule.name}" exists already. Change or drop that one.')
        if others.count() >= MAX_STREAMS:
            raise InputError(f"There are {MAX_STREAMS:,} streams already, which is the limit.")
        links = list(others.values_list("name", "source", "target", "is_active"))
        if self.is_active:
            in_order([rule, *(StreamRule(*link[:3], columns=()) for link in links if link[3])])
        for topic in (rule.source, rule.target):
            known = Topic.objects.filter(pulsar_name=pulsar_name(topic)).values_list("name", flat=True)
            for other in (*known, rule.source, *(name for link in links for name in link[1:3])):
                if other != topic and pulsar_name(other) == pulsar_name(topic):
                    raise InputError(name_clash(topic, other))

    def _check_forwarding(self) -> None:
        self.forward_url = self.forward_url.strip()
        if not self.forward_url:
            self.forward_credentials = ""
            return
        write_url(self.forward_url, self.target)
        check_credentials(self.forward_credentials)
        # Or else whoever may edit the URL could have the credentials sent to themselves.
        are_kept = self.forward_credentials and self.forward_credentials is self._stored_credentials
        if are_kept and Stream.objects.filter(pk=self.pk).exclude(forward_url=self.forward_url).exists():
            raise InputError(
                "The credentials were given for another URL. Enter them again, or remove them.",
                "forward_credentials",
            )


def _has_history(*topics: str) -> bool:
    return StoredChunk.objects.filter(topic_key__in=[*map(pulsar_name, topics)]).exists()


class FormerColumns(models.Model):
    """What a stream wrote before it was edited or dropped. A row that it computes again loses these."""

    stream = models.CharField(max_length=MAX_NAME_LENGTH)  # by name, since it may be made again
    target = models.CharField(max_length=MAX_TOPIC_LENGTH)
    names = models.TextField(default="[]")  # JSON as text, which can spell NUL

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["stream", "target"], name="one_row_of_former_columns")]

    def __str__(self) -> str:
        return f"former columns of {self.stream}"


def _remember_columns(before: Stream, name: str) -> None:
    kept, _ = FormerColumns.objects.get_or_create(stream=name, target=before.target)
    kept.names = json.dumps(sorted({*json.loads(kept.names), *before.columns(), *before.former_columns()}))
    kept.save()


@receiver(models.signals.pre_delete, sender=Stream)
def _dropped(instance: Stream, **_: Any) -> None:
    _remember_columns(instance, instance.name)


class OwedCorrection(models.Model):
    """Rows of one window that the worker has yet to compute again from history."""

    stream = models.ForeignKey(Stream, on_delete=models.CASCADE, related_name="owed_corrections")
    start = models.BigIntegerField()
    keys = models.TextField()  # JSON as text, which can spell NUL; null means every group
    received_by = models.BigIntegerField(null=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"correction {self.pk}"
