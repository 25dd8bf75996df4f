"""A trial as a run of `verify`, on its log."""

import tempfile
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path

from data_collection.models import Trial
from infrastructure.errors import InputError
from workbench.file_options import read_options
from workbench.rules.section import RulesFile
from workbench.trials.uploads import check_room, content_of
from workbench.verify.results import Run
from workbench.verify.running import Plan, verify_run

COPYING = 0.1  # its share of the progress

OnShare = Callable[[float], None]


def plan_for(trial: Trial, file: RulesFile) -> Plan:
    name = Path(trial.log.removesuffix(".gz")).stem or f"Trial {trial.number}"
    return Plan(file, name, trial.log or "live", [trial.log])


def run_log(trial: Trial, file: RulesFile, on_share: OnShare) -> Run:
    """The copy has the log's own name, which is its device and is how messages speak of it."""
    upload, plan = trial.upload, plan_for(trial, file)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        try:
            check_room(Path(folder), upload.size)
            with open(trial.log, "wb") as copy:
                for part in content_of(upload):
                    copy.write(part)
                    on_share(COPYING * copy.tell() / upload.size)
        except (InputError, OSError) as failure:
            return plan.unreadable(f"The worker could not make a copy to read. {failure}")
        topic, options = upload.options.get("topic", ""), read_options(upload.options)
        return verify_run(plan, topic, options, True, lambda share: on_share(COPYING + (1 - COPYING) * share))
