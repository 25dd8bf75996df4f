"""A server on loopback with a scratch folder. It keeps its port and its data when it is restarted."""

import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.services import free_port

STARTS_WITHIN = 180


class NotInstalledError(Exception):
    pass


def program(name, folders=()):
    found = shutil.which(name) or next(filter(None, (shutil.which(name, path=f) for f in folders)), None)
    if not found:
        raise NotInstalledError(name)
    return found


class Server:
    variable = ""  # the environment variable that takes its URL
    user = None
    stop_signal = signal.SIGKILL

    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix=f"tidegate-{type(self).__name__.lower()}-"))
        self.process = None

    def command(self):
        """Prepares the folder, if it is empty, and returns what runs the server in the foreground."""
        raise NotImplementedError

    def answers(self):
        raise NotImplementedError

    def start(self):
        """Does nothing if it is running."""
        if self.process:
            return
        command, log = self.command(), self.folder / "server.log"
        with log.open("a") as output:
            self.process = subprocess.Popen(
                command, cwd=self.folder, user=self.user, stdout=output, stderr=subprocess.STDOUT
            )
        deadline = time.monotonic() + STARTS_WITHIN
        while not self.answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError(f"{type(self).__name__} did not start:\n{log.read_text()[-4000:]}")
            time.sleep(0.25)

    def stop(self):
        """As in a crash: it gets no time to tidy up."""
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait()
            self.process = None

    def restart(self):
        self.stop()
        self.start()

    def wipe(self):
        self.stop()
        shutil.rmtree(self.folder / "data")
        self.start()

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception):
        self.close()
