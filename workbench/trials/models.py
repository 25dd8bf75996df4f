"""All of it is in the database, since the servers of a cluster share no disk. So backups hold it too."""

import time
from functools import cached_property
from typing import Any

import orjson
from django.db import models
from django.db.models import signals
from django.dispatch import receiver
from django.utils import timezone

from data_collection.models import Campaign, Scenario, Trial
from data_collection.models.trials import MAX_LOG_NAME_LENGTH
from infrastructure.models.counters import RULES_REVISION, Counter
from infrastructure.times import NEVER

FORMAT = 1  # of results. With another, every trial is evaluated again.
CHANGES = "trials changed"
PLANNED = "trials planned"  # the `revision` for which it is known which trials are due


class Upload(models.Model):
    """A log, as it arrives and for as long as its trial lasts."""

    class State(models.TextChoices):
        ARRIVING = "arriving"
        INTERRUPTED = "interrupted"
        CLOSED = "closed"  # with no trial, it was cancelled or a repeat, or its trial was deleted

    name = models.CharField(max_length=MAX_LOG_NAME_LENGTH)
    size = models.BigIntegerField()
    options = models.JSONField(default=dict, blank=True)  # for reading a table
    campaign = models.ForeignKey(Campaign, models.SET_NULL, null=True, blank=True, related_name="uploads")
    scenario = models.ForeignKey(Scenario, models.SET_NULL, null=True, blank=True, related_name="uploads")
    state = models.CharField(max_length=20, choices=State, default=State.ARRIVING)
    received = models.BigIntegerField(default=0)  # bytes
    touched = models.DateTimeField(default=timezone.now)
    digest = models.CharField(max_length=64, blank=True)
    trial = models.OneToOneField(Trial, models.SET_NULL, null=True, blank=True, related_name="upload")

    def __str__(self) -> str:
        return self.name


class UploadPart(models.Model):
    upload = models.ForeignKey(Upload, models.CASCADE, related_name="parts", db_index=False)
    number = models.IntegerField()
    digest = models.CharField(max_length=64)
    content = models.BinaryField()  # Zstandard. Last, so that SQLite reads the other columns without it.

    class Meta:
        unique_together = [("upload", "number")]
        default_permissions = ()

    def __str__(self) -> str:
        return f"Part {self.number} of {self.upload}"


class CampaignRules(models.Model):
    """A rules file that judges one campaign, in place of the stored rules."""

    campaign = models.OneToOneField(Campaign, models.CASCADE, related_name="own_rules")
    text = models.TextField()

    class Meta:
        verbose_name = verbose_name_plural = "campaign's rules"
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.campaign)


class Evaluation(models.Model):
    """A trial's latest results, and the work on its next. Times are in nanoseconds."""

    trial = models.OneToOneField(Trial, models.CASCADE, primary_key=True, related_name="evaluation")
    inputs = models.CharField(max_length=64, blank=True)  # a digest of the rules and the trial's settings
    topics = models.JSONField(default=list)  # the keys of those that a live trial reads
    due_at = models.BigIntegerField(default=0, db_index=True)
    claimed_until = models.BigIntegerField(default=0)  # afterwards, the end of a live trial's rest
    attempts = models.IntegerField(default=0)  # that have begun since one last ended
    progress = models.FloatField(default=0)

    evaluated_at = models.DateTimeField(null=True)
    format = models.SmallIntegerField(default=0)
    summary = models.TextField(blank=True)  # JSON
    events = models.TextField(blank=True)  # JSON: the first of each trigger
    report = models.BinaryField()  # HTML, in Zstandard

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Results of {self.trial}"

    @cached_property
    def result(self) -> dict[str, Any] | None:
        return orjson.loads(self.summary) if self.format == FORMAT else None


def revision() -> int:
    """It differs whenever any trial's inputs may."""
    return (Counter.read(RULES_REVISION) + Counter.read(CHANGES)) * 1000 + FORMAT


def is_planned() -> bool:
    return Counter.read(PLANNED) == revision()


def evaluation_of(trial: Trial) -> Evaluation:
    return getattr(trial, "evaluation", None) or Evaluation(trial_id=trial.pk)


def state_of(trial: Trial, is_planned: bool) -> str:
    evaluation, now = evaluation_of(trial), time.time_ns()
    if evaluation.attempts and evaluation.claimed_until > now:
        return "evaluating"
    # One that has just been stopped is due once more, for its last moments.
    is_due = evaluation.due_at < (now if trial.span[1] > now else NEVER)
    return "waiting" if evaluation.attempts or is_due or not is_planned else "done"


def with_results(trials: "models.QuerySet[Trial]") -> "models.QuerySet[Trial]":
    related = trials.select_related("campaign", "scenario", "evaluation")
    return related.defer("evaluation__events", "evaluation__report")


@receiver(signals.post_save, sender=Trial)
@receiver([signals.post_save, signals.post_delete], sender=CampaignRules)
def note_change(**_: Any) -> None:
    Counter.add(CHANGES)
