"""Runs a command with Redis, PostgreSQL and Pulsar on loopback, and their URLs in its environment.

    python -m tests.servers -- pytest
    python -m tests.servers postgres redis -- tidegate up --demo

A server whose URL is set already is not started. With no command, it prints the URLs and waits for Ctrl-C.
"""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress

from tests.servers.postgres import Postgres
from tests.servers.pulsar import Pulsar
from tests.servers.redis import Redis
from tests.servers.server import NotInstalledError

SERVERS = {"redis": Redis, "postgres": Postgres, "pulsar": Pulsar}


def main(arguments):
    divider = arguments.index("--") if "--" in arguments else len(arguments)
    names, command = arguments[:divider] or list(SERVERS), arguments[divider + 1 :]
    if not SERVERS.keys() >= set(names):
        return __doc__
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as running, suppress(KeyboardInterrupt):
        for kind in map(SERVERS.get, names):
            if not os.getenv(kind.variable):
                try:
                    os.environ[kind.variable] = running.enter_context(kind()).url
                except NotInstalledError as missing:
                    return f"Install {missing}, or set {kind.variable} to a server of your own."
                if not command:
                    print(f"export {kind.variable}={os.environ[kind.variable]}", flush=True)
        if command:
            return subprocess.run(command).returncode
        signal.pause()
    return 130


sys.exit(main(sys.argv[1:]))
