"""Work that the caller's process cannot do, and so is done in a new one.

The caller may have a `config` module or Django settings of its own, an event loop, or threads that a fork would hang.
Unlike with `multiprocessing`, its script is not run again.
"""

import io
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from infrastructure.errors import InputError
from infrastructure.gc_tuning import expect_batches
from telemetry.topics import TopicSettings
from workbench.rules.nodes import Node
from workbench.rules.reader import read_rules
from workbench.rules.section import RulesFile
from workbench.verify.results import Run
from workbench.verify.running import Plan, verify_all

Result = TypeVar("Result")
Listed = tuple[str, str, list[str], dict[str, TopicSettings]]  # a run's name, log, inputs and own settings

_START = f"import sys; sys.path.insert(0, sys.argv[1]); from {__name__} import _answer; _answer()"


def call_apart(function: Callable[..., Result], *arguments: Any) -> Result:
    command = [sys.executable, "-P", "-c", _START, str(Path(__file__).resolve().parents[2])]
    done = subprocess.run(
        command, input=pickle.dumps((function, arguments)), stdout=subprocess.PIPE, check=True
    )
    answer = pickle.loads(done.stdout)
    if isinstance(answer, InputError):
        raise answer
    return answer


def _answer() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
    with os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # what a library prints is no part of the answer
        function, arguments = pickle.load(sys.stdin.buffer)
        try:
            pickle.dump(function(*arguments), answers)
        except InputError as mistake:
            pickle.dump(mistake, answers)


def with_topics(file: RulesFile, topics: dict[str, TopicSettings]) -> RulesFile:
    """These settings take the place of the file's own."""
    changed = replace(file)
    listed = {topic.name: topic for topic in file.rules.topics}
    vars(changed)["rules"] = replace(file.rules, topics=tuple((listed | topics).values()))
    return changed


def plans_for(file: RulesFile, runs: Sequence[Listed]) -> list[Plan]:
    return [Plan(with_topics(file, topics), name, log, inputs) for name, log, inputs, topics in runs]


def verify_on_cores(rules: Node, runs: Sequence[Listed], *arguments: Any) -> list[Run]:
    """Rules that have been read cannot be sent, since they hold compiled code."""
    expect_batches()
    return verify_all(plans_for(read_rules(rules), runs), *arguments)


def export_history(*arguments: str) -> None:
    import django
    from django.core.management import call_command

    django.setup()
    from infrastructure.database import prepare_database

    prepare_database()
    call_command("export_history", *arguments, stderr=io.StringIO())
