"""Each script misbehaves at its third call, in a live run beside a generator that behaves."""

import base64
import socket

import orjson
import psutil
import pytest
import zstandard

from generators.factories import GeneratorFactory
from generators.models import Run
from tests.generators.scripts.support import config

NO_ACCESS = "A script has no files, network, environment, database or processes."


def start(body, delay="1000"):
    return GeneratorFactory(kind="script", config=config(body, delay), autostart=True)


@pytest.fixture
def stopped(live):
    def run(misdeed):
        steady = GeneratorFactory(key="steady", autostart=True)
        indented = misdeed.replace("\n", "\n    ")
        bad = start(f'if self.n == 3:\n    {indented}\nreturn [DataOut("output", self.n)]')
        live.settle()
        live.settle("2s")
        live.settle("2s")
        assert (bad.status, steady.status) == ("paused", "running")
        assert (live.heard("/out", "value"), live.heard("/steady", "n")) == ([1, 2], [0, 1, 2, 3, 4])
        assert live.heard("/errors", "error")[0] in bad.run.note
        assert not [child for child in psutil.Process().children() if child.name() == "monty"]
        return bad.run.note

    return run


@pytest.mark.long
def test_a_script_that_loops_for_ever_is_stopped(stopped):
    misdeed = "while True:\n    try:\n        while True: pass\n    except BaseException: pass"
    assert "The script ran too long" in stopped(misdeed)


@pytest.mark.parametrize("misdeed", ["import time\nwhile True: time.time()", "while True: print('x' * 1000)"])
def test_printing_or_asking_for_the_time_buys_a_loop_no_more_of_it(stopped, monkeypatch, misdeed):
    monkeypatch.setattr("generators.scripts.sandbox.WALL_SECONDS", 1)
    assert "The script ran too long" in stopped(misdeed)


@pytest.mark.parametrize("misdeed", ["x = []\nwhile True: x.append('a' * 100_000)", "'a' * 10**11"])
def test_a_script_that_allocates_without_end_is_stopped(stopped, misdeed):
    assert "used more than 64 MB of memory" in stopped(misdeed)


@pytest.mark.parametrize("misdeed", ["print(open({!r}).read())", "open({!r}, 'w').write('gone')"])
def test_a_script_that_opens_a_file_is_stopped(stopped, tmp_path, misdeed):
    (file := tmp_path / "note.txt").write_text("private")
    assert stopped(misdeed.format(str(file))) == f"Line 7: PermissionError: {NO_ACCESS}"
    assert file.read_text() == "private"


def test_a_script_that_opens_a_socket_is_stopped(stopped):
    with socket.create_server(("127.0.0.1", 0)) as server:
        note = stopped(f"import socket\nsocket.create_connection({server.getsockname()!r})")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert note == f"Line 7: ModuleNotFoundError: No module named 'socket'. {NO_ACCESS}"


@pytest.mark.parametrize(
    "misdeed",
    ["from django.conf import settings", "import os; os.getenv('TIDEGATE_HOME')", "import subprocess"],
)
def test_a_script_that_reaches_for_settings_or_processes_is_stopped(stopped, misdeed):
    note = stopped(misdeed)
    assert note.startswith("Line 7: ") and note.endswith(NO_ACCESS)


def test_a_stopped_script_resumes_at_the_call_that_failed(live):
    body = f'import time\nif self.n == 3 and time.time() < {live.now / 1e9 + 5}: "a" * 10**11\n'
    generator = start(body + 'return [DataOut("output", self.n)]')
    live.settle()
    live.settle("2s")
    assert generator.status == "paused"
    generator.start()
    live.settle("10s")
    assert live.heard("/out", "value") == [1, 2, 3]


def test_a_script_whose_clock_stands_still_is_paused(live, monkeypatch):
    monkeypatch.setattr("generators.scripts.runner.CALLS_AT_ONE_TIME", 50)
    generator = start("pass", "0")
    live.settle()
    assert "returned 0 for 50 calls" in generator.run.note


def test_a_script_that_keeps_too_much_is_paused(live, monkeypatch):
    monkeypatch.setattr("generators.scripts.runner.MAX_STATE_SIZE", 50_000)
    generator = start("self.kept = [random.random() for _ in range(20_000)]")
    live.settle()
    assert "The script keeps more than" in generator.run.note


def test_a_state_from_another_version_of_the_sandbox_is_refused_with_a_way_on(live):
    generator = start('audit("WARN", "here")')
    live.settle()
    assert list(generator.log.values_list("level", "message")) == [("WARN", "here")]
    saved = orjson.loads(Run.objects.get().state)
    dump = zstandard.decompress(base64.b64decode(saved["state"]["sandbox"]))
    newer = dump[:6] + b"\xff" + dump[7:]
    saved["state"]["sandbox"] = base64.b64encode(zstandard.compress(newer)).decode()
    Run.objects.update(state=orjson.dumps(saved).decode())
    live.settle("1s")
    assert generator.run.note.endswith("Start the generator afresh.")
