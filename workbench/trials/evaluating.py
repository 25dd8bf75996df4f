"""One trial's evaluation: claim it, run it, and store its results if the claim still holds."""

import threading
import time
from typing import Any

from django.db import transaction
from django.db.models import F
from django.db.models.functions import Least

from data_collection.models import Trial
from infrastructure.errors import InputError
from infrastructure.lease import Lease
from infrastructure.times import NEVER, SECOND, YEAR_2000, from_datetime, to_datetime
from workbench.backtest.inputs import input_topics
from workbench.trials.live import IN_TRANSIT, LiveRuns, judged_now
from workbench.trials.models import Evaluation, note_change
from workbench.trials.planning import due
from workbench.trials.results import columns_for, log_event_rows, replace_log_events
from workbench.trials.rules import RuleSets, TrialRules
from workbench.trials.runs import plan_for, run_log
from workbench.verify.results import Run

LEASE = 30 * SECOND
MAX_ATTEMPTS = 3
MIN_REST = 2 * SECOND
REST_FACTOR = 3  # a live trial rests this many times as long as it took
QUIET_EVERY = 10 * SECOND  # a running trial is judged again even with no message, since time passes


class Claim:
    """`keep` is for another thread, so that the claim outlasts any long step of the reading."""

    def __init__(self, pk: int) -> None:
        self._pk, self._lease = pk, Lease(Evaluation.objects.filter(pk=pk), LEASE)
        self._lock, self._is_over, self._share = threading.Lock(), False, 0.0

    @classmethod
    def next(cls) -> "Claim | None":
        """Running trials go first, and then the newest."""
        waiting = due().order_by("-pk").values_list("pk", flat=True)
        for pk in [*waiting.filter(trial__in=Trial.objects.running())[:5], *waiting[:5]]:
            with transaction.atomic():
                if (claim := cls(pk))._lease.take(pk__in=due().filter(pk=pk).values("pk")):
                    claim._lease.write(due_at=NEVER, attempts=F("attempts") + 1, progress=0)
                    return claim
        return None

    def keep(self) -> None:
        """Raises LeaseLostError if the trial was deleted, or its rules have changed again."""
        with self._lock:
            if not self._is_over:
                self._lease.renew(progress=self._share)

    def give_back(self) -> None:
        self._write(is_last=True, due_at=0, claimed_until=0, attempts=F("attempts") - 1)

    def evaluate(self, live: LiveRuns | None = None) -> None:
        """With the `live` of its last evaluation, a running trial goes on from where that stopped."""
        began, judged, sets = time.time_ns(), judged_now(), RuleSets()
        trial = Trial.objects.select_related("upload").filter(pk=self._pk).first()
        before = Evaluation.objects.filter(pk=self._pk).values("inputs", "attempts").first()
        if not trial or not before:
            return
        try:
            rules, inputs = sets.of(trial), sets.inputs(trial)
        except InputError as mistake:  # another version may have taken them
            run = Run(str(trial), trial.log, "", [], str(mistake))
            self._store(trial, run, claimed_until=0, **columns_for(run))
            return
        self._write(inputs=inputs, topics=list(input_topics(rules.file.rules)))
        if inputs != before["inputs"]:
            note_change()  # the rules may change back before anyone has planned for these
        if before["attempts"] > MAX_ATTEMPTS:
            cause = f"The process that read it ended {MAX_ATTEMPTS} times. It may have lacked memory."
            run = plan_for(trial, rules.file).unreadable(cause)
        else:
            run = self._run(trial, sets, rules, live or LiveRuns())
        columns, now = columns_for(run), time.time_ns()
        rest = 0 if trial.log else max(MIN_REST, REST_FACTOR * (now - began))
        if not trial.log and judged - IN_TRANSIT < trial.span[1] and not run.error:
            again = min(max(now + QUIET_EVERY, trial.span[0]), trial.span[1] + IN_TRANSIT)
            columns["due_at"] = Least(F("due_at"), again)
        if trial.log and not trial.end_datetime and run.end > run.start:
            _date_by_log(trial, run)
        self._store(trial, run, claimed_until=now + rest, progress=1, **columns)

    def _run(self, trial: Trial, sets: RuleSets, rules: TrialRules, live: LiveRuns) -> Run:
        def on_share(share: float) -> None:
            self._share = max(self._share, share)

        if not rules.file.rules.triggers:
            run = Run(str(trial), trial.log, rules.file.node.file, [])
        elif trial.log:
            run = run_log(trial, rules.file, on_share)
        else:
            run = live.run(trial, plan_for(trial, rules.file), sets.digest(trial), on_share)
        run.verdicts += rules.unjudged
        return run

    def _store(self, trial: Trial, run: Run, **changes: Any) -> None:
        rows = log_event_rows(trial, run)
        with self._lock, transaction.atomic():
            if not self._is_over and self._lease.write(attempts=0, **changes):
                replace_log_events(trial, rows)
            self._is_over = True

    def _write(self, is_last: bool = False, **changes: Any) -> None:
        with self._lock:
            if not self._is_over:
                self._lease.write(**changes)
                self._is_over = is_last


def _date_by_log(trial: Trial, run: Run) -> None:
    """One that counts from boot starts when it was uploaded."""
    start = run.start if run.start >= YEAR_2000 else from_datetime(trial.start_datetime)
    Trial.objects.filter(pk=trial.pk, end_datetime=None).update(
        start_datetime=to_datetime(start), end_datetime=to_datetime(start + run.end - run.start)
    )
