import subprocess
import sys
import time

from django.conf import settings

from data_collection.models import Trial
from infrastructure.times import SECOND
from infrastructure.worker.job import Job
from workbench.trials.models import Evaluation, Upload

MAX_EVALUATORS = 2  # of one worker
_START = (
    "import sys, django; sys.path.insert(0, sys.argv[1]); django.setup(); "
    "from workbench.trials.evaluator import Evaluator; Evaluator().run()"
)
_evaluators: list["subprocess.Popen[bytes]"] = []


def evaluate_trials() -> None:
    """Starts an evaluator if a trial is due and those that run are busy. Each claims its own work."""
    for ended in [one for one in _evaluators if one.poll() is not None]:
        _evaluators.remove(ended)
        ended.communicate()
        if ended.returncode:  # the job then rests, and the trial is claimed again when its lease ends
            raise ChildProcessError(
                f"The process that evaluates trials ended with status {ended.returncode}."
            )
    if not Trial.objects.exists():
        return
    from workbench.trials.planning import due, plan

    plan()
    busy = Evaluation.objects.filter(attempts__gt=0, claimed_until__gt=time.time_ns())
    if len(_evaluators) < MAX_EVALUATORS and due().exists() and len(_evaluators) <= busy.count():
        command = [sys.executable, "-P", "-c", _START, str(settings.BASE_DIR)]
        _evaluators.append(subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0))


def _sweep() -> bool:
    if not Upload.objects.filter(trial=None).exists():
        return False
    from workbench.trials.uploads import sweep  # the readers of files are slow to import

    return sweep()


JOBS = [Job("trials.evaluate", evaluate_trials, every=SECOND), Job("trials.sweep", _sweep, every=5 * SECOND)]
