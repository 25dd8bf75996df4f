import os
import secrets
import shutil
import signal
import subprocess
from glob import glob

import psycopg

from tests.servers.server import Server, program


class Postgres(Server):
    variable = "DATABASE_URL"
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    stop_signal = signal.SIGQUIT  # no checkpoint: the next start recovers from the write-ahead log

    def __init__(self):
        super().__init__()
        self.password = secrets.token_hex(16)
        self.url = f"postgres://tidegate:{self.password}@127.0.0.1:{self.port}/postgres"

    def command(self):
        debian = sorted(glob("/usr/lib/postgresql/*/bin"), reverse=True)
        initdb, postgres = program("initdb", debian), program("postgres", debian)
        if not (self.folder / "data").exists():
            (self.folder / "password").write_text(self.password)
            if self.user:
                shutil.chown(self.folder, self.user)
                shutil.chown(self.folder / "password", self.user)
            options = ["--username=tidegate", "--pwfile=password", "--auth=scram-sha-256", "--no-sync"]
            subprocess.run(
                [initdb, "data", *options, "--encoding=UTF8", "--no-locale"],
                cwd=self.folder,
                user=self.user,
                stdout=subprocess.DEVNULL,
                check=True,
            )
        return [postgres, "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]

    def answers(self):
        try:
            psycopg.connect(self.url).close()
        except psycopg.OperationalError:
            return False
        return True

    def new_database(self):
        """The URL of an empty database."""
        name = f"tidegate_{secrets.token_hex(4)}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url.removesuffix("postgres") + name
