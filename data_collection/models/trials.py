"""Field tests, with Mole's names: a campaign has trials, and each may follow a scenario."""

from datetime import datetime
from typing import Any, Self, TypeVar

from django.db import models, transaction
from django.db.models import Max, Min, Q, signals
from django.dispatch import receiver
from django.urls import reverse
from django.utils import timezone

from infrastructure.errors import InputError
from infrastructure.models.counters import Counter
from infrastructure.models.validated import ValidatedModel
from infrastructure.times import NEVER, from_datetime, to_datetime
from telemetry.history.retention import hold, release
from telemetry.models.durations import DurationTextField, read_duration

MAX_LOG_NAME_LENGTH = 200
MAX_LABELS = 50
NUMBERING = "trials"  # the lock under which a trial gets its number

Rows = TypeVar("Rows", bound=models.QuerySet[Any])


class Campaign(ValidatedModel):
    name = models.CharField(max_length=100, unique=True)
    description = models.TextField(blank=True)
    start_datetime = models.DateTimeField("start", default=timezone.now, blank=True)
    end_datetime = models.DateTimeField("end", null=True, blank=True)

    class Meta:
        ordering = ["-start_datetime", "-id"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("campaign-page", args=[self.pk])

    def validate(self) -> None:
        if self.end_datetime and self.start_datetime and self.end_datetime < self.start_datetime:
            raise InputError("A campaign cannot end before it starts.", "end_datetime")


class Scenario(ValidatedModel):
    name = models.CharField(max_length=100, unique=True)
    description = models.TextField(blank=True)
    time_limit = DurationTextField(help_text="A live trial ends by itself after this long, such as 20m.")

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def validate(self) -> None:
        read_duration(self, "time_limit")


class TrialQuerySet(models.QuerySet["Trial"]):
    def live(self) -> Self:
        """A log's trial is apart from live data, whenever the log was recorded."""
        return self.filter(log="")

    def running(self) -> Self:
        now = timezone.now()
        return self.live().filter(Q(end_datetime=None) | Q(end_datetime__gt=now), start_datetime__lte=now)


class Trial(ValidatedModel):
    campaign = models.ForeignKey(Campaign, models.PROTECT, null=True, blank=True, related_name="trials")
    scenario = models.ForeignKey(Scenario, models.PROTECT, null=True, blank=True, related_name="trials")
    id_major = models.PositiveIntegerField("major", blank=True, help_text="Empty: the campaign's next.")
    id_minor = models.PositiveIntegerField("minor", default=0, blank=True)
    id_micro = models.PositiveIntegerField("micro", default=0, blank=True)
    start_datetime = models.DateTimeField("start", default=timezone.now, blank=True, db_index=True)
    end_datetime = models.DateTimeField("end", null=True, blank=True, help_text="Empty: until it is stopped.")
    note = models.TextField(blank=True)
    labels = models.JSONField(default=dict, blank=True, help_text='Such as {"wind": "gusty", "build": 212}.')

    log = models.CharField(max_length=MAX_LOG_NAME_LENGTH, blank=True, editable=False)  # empty if it is live
    log_digest = models.CharField(max_length=64, null=True, blank=True, unique=True, editable=False)

    objects = TrialQuerySet.as_manager()

    class Meta:
        ordering = ["-start_datetime", "-id"]  # of those that cover a moment, the first has it
        unique_together = [("campaign", "id_major", "id_minor", "id_micro")]

    def __str__(self) -> str:
        return f"{self.number} {self.log or self.scenario or ''}".strip()

    def save(self, **kwargs: Any) -> None:
        with transaction.atomic():
            if self.id_major is None:
                Counter.lock(NUMBERING)
                last = Trial.objects.filter(campaign=self.campaign_id).aggregate(last=Max("id_major"))["last"]
                self.id_major = (last or 0) + 1
            super().save(**kwargs)

    def get_absolute_url(self) -> str:
        return reverse("trial-page", args=[self.pk])

    @property
    def number(self) -> str:
        return f"{self.id_major}.{self.id_minor}.{self.id_micro}"

    @property
    def span(self) -> tuple[int, int]:
        return from_datetime(self.start_datetime), from_datetime(
            self.end_datetime
        ) if self.end_datetime else NEVER

    @property
    def is_running(self) -> bool:
        start, end = self.span
        return not self.log and start <= from_datetime(timezone.now()) < end

    @property
    def current(self) -> bool:
        return self.is_running and Trial.objects.running().first() == self

    def validate(self) -> None:
        self.start_datetime = self.start_datetime or timezone.now()
        limit = read_duration(self.scenario, "time_limit") if self.scenario and not self.log else 0
        if limit and not self.end_datetime:
            self.end_datetime = to_datetime(min(self.span[0] + limit, NEVER - 1))
        if self.end_datetime and self.end_datetime < self.start_datetime:
            raise InputError("A trial cannot end before it starts.", "end_datetime")
        labels = {} if self.labels is None else self.labels
        if not isinstance(labels, dict) or any(isinstance(one, dict | list) for one in labels.values()):
            raise InputError('Labels are names with plain values, such as {"wind": "gusty"}.', "labels")
        if len(labels) > MAX_LABELS:
            raise InputError(f"A trial has at most {MAX_LABELS} labels.", "labels")

    def after_save(self) -> None:
        if not self.log:
            hold(f"trial {self.pk}", *self.span)

    def stop(self) -> None:
        """One that has ended keeps its end."""
        if self.is_running:
            self.end_datetime = timezone.now()
            self.save(update_fields=["end_datetime"])

    def own(self, rows: Rows, time: str) -> Rows:
        """The events or poses that name it, and those that name none and whose `time` it is the latest to cover."""
        parts = [Q(trial=self.pk)]
        parts += [
            Q(trial=None, **{f"{time}__gte": start, f"{time}__lt": end}) for start, end in self._stretches()
        ]
        # Lists go by id. Knowing the ids' range, from the indexes, they skip the rest of the table.
        found = [rows.model.objects.filter(part).aggregate(Min("id"), Max("id")).values() for part in parts]
        ids = [key for ends in found for key in ends if key is not None]
        return rows.filter(Q(*parts, _connector=Q.OR), id__range=(min(ids), max(ids))) if ids else rows.none()

    def _stretches(self) -> list[tuple[datetime, datetime]]:
        """Its time, less that of the trials which started after it."""
        if self.log:
            return []
        start, end = self.start_datetime, self.end_datetime or to_datetime(NEVER)
        later = Trial.objects.live().filter(
            Q(start_datetime__gt=start) | Q(start_datetime=start, id__gt=self.pk), start_datetime__lt=end
        )
        stretches = []
        for begins, ends in later.reverse().values_list("start_datetime", "end_datetime"):
            stretches.append((start, begins))
            start = max(start, ends or end)
        return [(start, end) for start, end in (*stretches, (start, end)) if start < end]


class LogEvent(models.Model):
    """An event in an uploaded log, by the rules that last judged it. Nothing that watches live events sees it."""

    trial = models.ForeignKey(Trial, models.CASCADE, related_name="log_events")
    trigger = models.TextField()
    event_type = models.TextField()
    level = models.TextField()
    device = models.TextField()
    fired = models.BigIntegerField()  # nanoseconds
    is_open = models.BooleanField()
    record = models.TextField()  # JSON, as a backtest gives it

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.event_type} in trial {self.trial_id}"


class TrialTimes:
    """Finds the trial that covers a moment, for many moments with one query."""

    def __init__(self) -> None:
        self._trials = list(Trial.objects.live().values_list("id", "start_datetime", "end_datetime"))

    def at(self, moment: datetime) -> int | None:
        covering = (key for key, start, end in self._trials if start <= moment and (not end or moment < end))
        return next(covering, None)


def named_trial(related_name: str) -> Any:
    """Null for nearly every row, so neither a full index nor a constraint slows their writing."""
    return models.ForeignKey(
        Trial,
        models.SET_NULL,
        null=True,
        blank=True,
        db_index=False,
        db_constraint=False,
        related_name=related_name,
        help_text="Empty: the latest that covers its time.",
    )


@receiver(signals.post_delete, sender=Trial)
def _release_history(instance: Trial, **_: Any) -> None:
    release(f"trial {instance.pk}")
