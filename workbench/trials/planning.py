"""Finds the trials that are due: their rules or settings have changed, or messages of their time have come."""

import time
from collections import defaultdict

from django.db.models import Q, QuerySet

from data_collection.models import Trial
from infrastructure.models.counters import Counter
from infrastructure.times import to_datetime
from telemetry.history.models import Block
from telemetry.history.store import newest_position
from workbench.trials.models import PLANNED, Evaluation, revision

SEEN = "trials' history position"


def plan() -> None:
    """Each mark is read before the work and stored after it, so a change meanwhile is found the next time."""
    if (current := revision()) != Counter.read(PLANNED):
        _find_changed()
        Counter.store({PLANNED: current})
    if (newest := newest_position()) > (seen := Counter.read(SEEN)):
        _find_new_messages(seen)
        Counter.store({SEEN: newest})


def evaluate_again(trial: int, **changes: str) -> None:
    """It takes the lease from an evaluation that is under way, which then stops."""
    anew = {"due_at": 0, "claimed_until": 0, "attempts": 0, "progress": 0}
    Evaluation.objects.filter(pk=trial).update(**anew, **changes)


def due() -> QuerySet[Evaluation]:
    """Also those whose evaluator has died."""
    now = time.time_ns()
    return Evaluation.objects.filter(Q(due_at__lte=now) | Q(attempts__gt=0), claimed_until__lte=now)


def _find_changed() -> None:
    from workbench.trials.rules import RuleSets

    sets, planned = RuleSets(), dict(Evaluation.objects.values_list("pk", "inputs"))
    for trial in Trial.objects.select_related("upload"):
        if trial.pk not in planned:
            Evaluation.objects.get_or_create(pk=trial.pk, defaults={"inputs": sets.inputs(trial)})
        elif (inputs := sets.inputs(trial)) != planned[trial.pk]:
            evaluate_again(trial.pk, inputs=inputs)


def _find_new_messages(seen: int) -> None:
    resting = Evaluation.objects.filter(trial__log="", due_at__gt=0)
    if not resting.exists():
        return
    spans = defaultdict(list)
    fresh = Block.objects.filter(chunk__gt=seen)
    for topic, earliest, latest in fresh.values_list("topic_key", "earliest", "latest"):
        spans[topic].append((to_datetime(earliest), to_datetime(latest)))
    for pk, topics, start, end in resting.values_list(
        "pk", "topics", "trial__start_datetime", "trial__end_datetime"
    ):
        times = (span for topic in topics for span in spans.get(topic, ()))
        if any(start <= latest and (end is None or earliest < end) for earliest, latest in times):
            Evaluation.objects.filter(pk=pk).update(due_at=0)
