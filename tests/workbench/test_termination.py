"""A command that is told to stop leaves none of its temporary files."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support.services import wait_until

TABLE = "CREATE TABLE t (n BIGINT)"
# A command that stays where an export, a backup or a restore spends its time.
STALLING = """
import os, sys, tempfile, time
from pathlib import Path
os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
from infrastructure.commands import TidegateCommand
from tidegate.backups.scratch import scratch_folder
from workbench.output_file import open_output

class Command(TidegateCommand):
    def handle(self, **options):
        with open_output("out.csv"), tempfile.TemporaryDirectory(), scratch_folder(Path.cwd(), 0):
            print("ready", flush=True)
            sys.stdin.read()

Command().run_from_argv(["tidegate", "stall"])
"""


def stalled(folder, *before):
    process = subprocess.Popen(
        [*before, sys.executable, "-c", STALLING],
        cwd=folder,
        env=os.environ | {"TMPDIR": str(folder), "PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # the tests may run under nohup
    )
    assert process.stdout.readline() == b"ready\n" and len(list(folder.iterdir())) == 3
    return process


@pytest.mark.parametrize(
    "signals",
    [
        [signal.SIGTERM],
        pytest.param([signal.SIGHUP], marks=pytest.mark.long),
        pytest.param([signal.SIGHUP, signal.SIGTERM], marks=pytest.mark.long),
    ],
)
def test_drafts_parts_and_scratch_folders_go(tmp_path, signals):
    with stalled(tmp_path) as process:
        for number in signals:
            process.send_signal(number)
        assert process.wait() - 128 in signals
    assert list(tmp_path.iterdir()) == []


def test_under_nohup_a_hang_up_stops_nothing(tmp_path):
    with stalled(tmp_path, "nohup") as process:
        process.send_signal(signal.SIGHUP)
    assert (process.returncode, [file.name for file in tmp_path.iterdir()]) == (0, ["out.csv"])


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_a_terminated_generate_leaves_the_older_file_and_nothing_else(system, tmp_path, name):
    (out := tmp_path / "out").mkdir()
    (out / name).write_text("older")
    (system.folder / "t.sql").write_text(TABLE)
    system.environment["TMPDIR"] = str(out)
    process = system.start("generate", "t.sql", "--limit", 10**11, "--output", out / name)
    wait_until(lambda: any(file.stat().st_size > 100 for file in out.glob("*")), "some rows")
    threads = sorted(map(int, os.listdir(f"/proc/{process.pid}/task")))
    os.kill(threads[:2][-1], signal.SIGTERM)  # the system may give a signal to any thread
    process.wait(20)
    assert [(file.name, file.read_text()) for file in out.iterdir()] == [(name, "older")]
