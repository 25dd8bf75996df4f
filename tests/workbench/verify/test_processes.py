"""What needs real processes: exit statuses, cores, a worker that dies, and a terminal."""

import os
import pty
import subprocess
import sys

import pytest

from tests.support.system import PROGRAM
from tests.workbench.verify.samples import ROOT, rules, table


def python(code, *arguments, **options):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run([sys.executable, "-c", code, *arguments], env=environment, timeout=60, **options)


@pytest.mark.long
def test_the_exit_statuses_in_a_folder_with_a_config_of_its_own(tmp_path, home):
    files = {"r.yaml": rules(), "a.csv": table(20), "b.csv": table(95), "config.py": "raise SystemExit(9)"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    runs = [
        subprocess.run([*PROGRAM, "verify", "r.yaml", *logs], cwd=tmp_path, capture_output=True, text=True)
        for logs in (["a.csv"], ["a.csv", "b.csv"], ["c.csv"])
    ]
    assert [done.returncode for done in runs] == [0, 1, 2]
    assert runs[1].stdout.endswith("1 of 2 runs passed. Verdicts: 1 pass, 1 fail, 0 no data.\n")
    assert list(home.iterdir()) == []


def test_tasks_run_side_by_side_and_a_process_that_dies_costs_only_its_own():
    code = """
import multiprocessing, os
from workbench.verify.workers import in_processes
meeting = multiprocessing.get_context("fork").Barrier(2, timeout=30)
def work(task, on_share):
    print("noise", flush=True)
    meeting.wait() if task < 2 else os._exit(7) if task == 2 else on_share(0.5)
    return task * 10
shares = []
print(sorted(in_processes(work, [0, 1, 2, 3], 2, lambda *share: shares.append(share))), shares)
"""
    done = python(code, capture_output=True, text=True)
    assert done.stdout == "[(0, 0), (1, 10), (2, Died(exit_code=7)), (3, 30)] [(3, 0.5)]\n"


def test_a_terminal_shows_progress_and_is_left_clean(tmp_path):
    (tmp_path / "r.yaml").write_text(rules())
    (tmp_path / "a.csv").write_text(table(20, 21))
    code = "from workbench import progress; progress.QUIET_SECONDS = 0; from tidegate.cli import main; main()"
    ours, theirs = pty.openpty()
    python(
        code, "verify", "r.yaml", "a.csv", cwd=tmp_path, stderr=theirs, stdout=subprocess.DEVNULL, check=True
    )
    os.close(theirs)
    shown = os.read(ours, 4096).decode()
    os.close(ours)
    assert shown.startswith("\rVerifying: ") and "of 1 run done" in shown and shown.endswith("\r\x1b[K")
