import time

from django.db.models import Q, Subquery

from generators.models import Run, Status
from infrastructure.times import HOUR, MILLISECOND
from infrastructure.worker.job import Job
from telemetry.history.store import SEQUENCE_COUNTER
from telemetry.models import Counter


def due_runs() -> list[str]:
    """Those that have waited longest come first."""
    now = time.time_ns()
    newest_message = Subquery(Counter.objects.filter(name=SEQUENCE_COUNTER).values("value"))
    has_cause = Q(position=None) | Q(position__lt=newest_message)
    due = Q(has_cause, status=Status.RUNNING, due_at__lte=now) | Q(has_unsent=True)
    runs = Run.objects.filter(due, claimed_until__lte=now).order_by("due_at")
    return [str(run_id) for run_id in runs.values_list("id", flat=True)]


def step(run_id: str) -> bool:
    from generators.live.stepping import step_run

    return step_run(int(run_id))


def tidy() -> None:
    from generators.replay.stored import delete_unused_recordings

    delete_unused_recordings()


JOBS = [
    Job("generators.step", step, every=250 * MILLISECOND, due=due_runs, concurrency=4),
    Job("generators.tidy", tidy, every=HOUR),
]
