"""A real Tidegate, as processes, on a free port with a data folder of its own."""

import fcntl
import hashlib
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

import httpx
import platformdirs
import psutil

from tests.support.services import free_port, wait_until

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = [sys.executable, str(ROOT / "manage.py")]
_NOT_INHERITED = ("TIDEGATE_", "DJANGO_", "DATABASE_URL", "PULSAR_URL", "REDIS_URL")
# All that decides what a newly migrated database holds.
_SCHEMA_SOURCES = (
    "[!.]*/**/migrations/*.py",
    "[!.]*/**/roles.py",
    "[!.]*/**/database.py",
    "requirements.txt",
)


class System:
    """Embedded, unless `environment` names services. As a context manager, it ends what it started.

    If it has no data folder when it first starts a process, applies rules or needs a token, it gets a copy of
    a migrated one. With `migrates=True` it makes its own, as on a user's first start.
    """

    def __init__(self, folder, migrates=False, **environment):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.home = self.folder / "home"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.environment = {
            name: os.environ[name] for name in os.environ if not name.startswith(_NOT_INHERITED)
        }
        self.environment |= {"TIDEGATE_HOME": str(self.home), "TIDEGATE_LISTEN_PORT": str(self.port)}
        self.environment |= environment
        self.program = PROGRAM
        self.migrates = migrates
        self._copied_token = None
        self._log = self.folder / "output.log"
        self._log.touch()
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.kill_all()
        if "http" in vars(self):
            self.http.close()
        print(self.output[-10_000:])  # pytest shows it if the test failed

    def run(self, *arguments, check=True, input=None):
        """Runs a command to its end."""
        if arguments[:1] == ("apply",):
            self._copy_home()
        command = [*self.program, *map(str, arguments)]
        done = subprocess.run(
            command, env=self.environment, cwd=self.folder, input=input, capture_output=True, text=True
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    def start(self, *arguments):
        """Starts a command, such as "message_cacher" or "worker", and returns its Popen."""
        self._copy_home()
        with self._log.open("a") as log:
            process = subprocess.Popen(
                [*self.program, *map(str, arguments)],
                env=self.environment,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._started.append(process)
        return process

    def up(self, *options):
        return self._serve("up", *options)

    def web(self, *options):
        return self._serve("web", *options)

    def _serve(self, *arguments):
        process = self.start(*arguments, "--port", self.port)
        wait_until(lambda: process.poll() is not None or self.answers(), "the web server", timeout=120)
        assert process.poll() is None, self.output
        return process

    def _copy_home(self):
        is_usual = self.program[-len(PROGRAM) :] == PROGRAM and "DATABASE_URL" not in self.environment
        if is_usual and not (self.migrates or self.home.exists()):
            shutil.copytree(migrated() / "home", self.home)
            self._copied_token = (migrated() / "token").read_text()

    def answers(self):
        try:
            return httpx.get(f"{self.url}/healthz", trust_env=False, verify=False).is_success
        except httpx.TransportError:
            return False

    @cached_property
    def token(self):
        self._copy_home()
        return self._copied_token or self.run("token").stdout.strip()

    @cached_property
    def http(self):
        """A client with an admin token: `system.http.get("/api/events/")`."""
        headers = {"Authorization": f"Token {self.token}"}
        return httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False, verify=False)

    @property
    def output(self):
        """All that the started processes have written."""
        return self._log.read_text()

    def pid_of(self, name):
        """The newest process that `up` started as "web", "message_cacher", "worker" and so on."""
        pattern = re.compile(rf"Started {name} \(process (\d+)\)")
        return int(wait_until(lambda: pattern.findall(self.output), f"{name} to start")[-1])

    def kill(self, name):
        """kill -9 of one of `up`'s processes."""
        pid = self.pid_of(name)
        if pid in self.pids():
            os.kill(pid, signal.SIGKILL)

    def pids(self):
        """The living processes that this system started, and theirs. Each start began a session."""
        sessions = {process.pid for process in self._started}
        found = set()
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                if os.getsid(pid) in sessions and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                    found.add(pid)
        return found

    def listening(self):
        sockets = [each for pid in self.pids() for each in psutil.Process(pid).net_connections()]
        return {tuple(each.laddr) for each in sockets if each.status == psutil.CONN_LISTEN}

    def kill_all(self):
        """kill -9 of every one of them."""
        while pids := self.pids():
            for pid in sorted(pids):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        for process in self._started:
            process.wait()
        self._started.clear()


@cache
def migrated():
    """A folder with `empty.sqlite3`, and a `home` that has only a `token`. It is made once for each schema."""
    sources = sorted(path for pattern in _SCHEMA_SOURCES for path in ROOT.glob(pattern))
    digest = hashlib.sha256(b"".join(path.name.encode() + path.read_bytes() for path in sources)).hexdigest()
    folder = platformdirs.user_cache_path("tidegate-tests", ensure_exists=True) / f"migrated-{digest[:16]}"
    with open(folder.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "token").exists():
            shutil.rmtree(folder, ignore_errors=True)
            system = System(folder, migrates=True)
            system.run("migrate")
            shutil.copy(system.home / "tidegate.sqlite3", folder / "empty.sqlite3")
            (folder / "token").write_text(system.token)
    return folder
