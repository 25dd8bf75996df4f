"""Behind PgBouncer in transaction mode, where each transaction may get another server connection."""

import json
import shutil
from urllib.parse import urlsplit

import psycopg
import pytest

from tests.servers.postgres import Postgres
from tests.servers.server import Server
from tests.support.services import needs_program, wait_until
from tests.support.system import System

pytestmark = pytest.mark.cluster

SETTINGS = """
[databases]
* = host=127.0.0.1 port={postgres.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {self.port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
"""


class PgBouncer(Server):
    user = Postgres.user

    def __init__(self, postgres):
        super().__init__()
        self.direct_url = postgres.new_database()
        self.url = self.direct_url.replace(f":{postgres.port}/", f":{self.port}/")
        (self.folder / "pgbouncer.ini").write_text(SETTINGS.format(self=self, postgres=postgres))
        (self.folder / "users").write_text(f'"tidegate" "{postgres.password}"\n')
        if self.user:
            for path in (self.folder, *self.folder.iterdir()):
                shutil.chown(path, self.user)

    def command(self):
        return [needs_program("pgbouncer"), "pgbouncer.ini"]

    answers = Postgres.answers


def first_value(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchone()[0] if cursor.description else None


@pytest.fixture
def pooler(own_postgres):
    pooler = PgBouncer(own_postgres)
    database = urlsplit(pooler.url).path[1:]
    first_value(pooler.direct_url, f"ALTER DATABASE {database} SET timezone = 'Asia/Tokyo'")
    with pooler:
        clients = [psycopg.connect(pooler.url) for _ in range(3)]
        for client in clients:
            client.execute("SELECT 1")  # which fills the pool
        for client in clients:
            client.commit()
            client.close()
        yield pooler


def test_it_migrates_runs_and_restarts(tmp_path, pooler):
    url = pooler.url.replace(f":{urlsplit(pooler.url).password}@", "@")  # as in Compose
    with System(tmp_path, DATABASE_URL=url, PGPASSWORD=urlsplit(pooler.url).password) as system:
        assert [process.wait(150) for process in [system.start("token") for _ in range(4)]] == [0] * 4
        assert (
            first_value(pooler.direct_url, "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") == 0
        )

        trigger = {"key": "hot", "variables": {"t": "/m.t"}, "condition": "t > 90", "fire": "once"}
        (tmp_path / "rules.yaml").write_text(json.dumps({"triggers": [trigger]}))
        system.run("apply", "rules.yaml")
        system.web()

        def publish_and_count(*readings):
            count = first_value(pooler.direct_url, "SELECT coalesce(sum(messages), 0) FROM telemetry_topic")
            for reading in readings:  # more than the five after which psycopg would prepare a statement
                system.http.post("/api/publish/m", json={"device": "d", "t": reading}).raise_for_status()
                count += 1
                wait_until(
                    lambda count=count: system.http.get("/api/topics/?name=/m").text.count(
                        f'"messages":{count},'
                    )
                )
            return len(system.http.get("/api/events/").json()["results"])

        cacher = system.start("message_cacher")
        assert publish_and_count(20, 21, 22, 23, 24, 25, 95) == 1
        cacher.kill()
        system.start("message_cacher")
        assert publish_and_count(96, 20, 97) == 2

        made = system.http.post("/api/event_types/", json={"name": "Noon"}).json()["url"]
        event = {"event_type": made, "start_datetime": "2026-01-05T12:00:00Z"}
        address = system.http.post("/api/events/", json=event).json()["url"]
        for _ in range(3):
            assert system.http.get(address).json()["start_datetime"].startswith("2026-01-05T12:00:00")
        assert "ERROR" not in system.output

        backup = system.run("backup", "backup.zip", check=False)
        assert backup.returncode == 2 and "pooler" in backup.stderr
        system.environment["DATABASE_URL"] = pooler.direct_url
        system.run("backup", "backup.zip")
