"""A real InfluxDB 1.x to compare with. Import `influxd` into a test module or a conftest.py to use it."""

import subprocess
from contextlib import contextmanager
from itertools import count

import httpx
import pytest

from tests.support.services import free_port, needs_program, wait_until

# Debian's build renames the switch for usage reports, so both spellings are here.
_CONFIG = """
reporting-disabled = true
reporting-enabled = false
bind-address = "127.0.0.1:{rpc_port}"
[meta]
dir = "{folder}/meta"
[data]
dir = "{folder}/data"
wal-dir = "{folder}/wal"
query-log-enabled = false
[monitor]
store-enabled = false
[http]
bind-address = "127.0.0.1:{port}"
log-enabled = false
"""


class InfluxServer:
    def __init__(self, url, pid):
        self.url, self.pid = url, pid
        self.http = httpx.Client(base_url=url, timeout=60, trust_env=False)
        self._numbers = count()

    def answers(self):
        try:
            return self.http.get("/ping").status_code == 204
        except httpx.TransportError:
            return False

    def new_database(self, name=None):
        """Returns its name. It has one shard for all times, which makes old data quick to write."""
        name = name or f"db{next(self._numbers)}"
        self.query(f'DROP DATABASE "{name}"')
        self.query(f'CREATE DATABASE "{name}" WITH SHARD DURATION 5200w NAME autogen')
        return name

    def write(self, database, lines, **parameters):
        body = lines if isinstance(lines, str | bytes) else "\n".join(lines)
        answer = self.http.post("/write", params={"db": database, **parameters}, content=body)
        assert answer.status_code == 204, answer.text

    def query(self, statement, database="", **parameters):
        """The first statement's result, such as `{"statement_id": 0, "series": [...]}`."""
        answer = self.http.post("/query", data={"q": statement, "db": database, **parameters})
        assert answer.status_code == 200, answer.text
        return answer.json()["results"][0]


@contextmanager
def running_influxd(folder):
    program, port = needs_program("influxd"), free_port()
    config, log = folder / "influxdb.conf", folder / "influxd.log"
    config.write_text(_CONFIG.format(folder=folder, port=port, rpc_port=free_port()))
    with log.open("w") as output:
        process = subprocess.Popen([program, "run", "-config", config], stdout=output, stderr=output)
    server = InfluxServer(f"http://127.0.0.1:{port}", process.pid)
    try:
        wait_until(lambda: process.poll() is not None or server.answers(), "influxd")
        assert process.poll() is None, log.read_text()
        yield server
    finally:
        server.http.close()
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def influxd(tmp_path_factory):
    with running_influxd(tmp_path_factory.mktemp("influxd")) as server:
        yield server
