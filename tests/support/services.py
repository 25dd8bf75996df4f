"""Tests that need a server or a program skip without it, but fail in CI."""

import fcntl
import os
import shutil
import socket
import tempfile
import time
from contextlib import suppress

import pytest

_PORTS = iter(range(20_000, 32_768))
_CLAIMS = os.open(f"{tempfile.gettempdir()}/tidegate-test-ports-{os.getuid()}", os.O_CREAT | os.O_RDWR, 0o600)


def needs(available, what):
    """Returns `available` if it is true."""
    if available:
        return available
    if os.getenv("CI", "").lower() in ("true", "1"):
        pytest.fail(f"CI must provide {what}")
    pytest.skip(f"needs {what}")


def needs_program(*names):
    """The path of the first of these programs that is installed."""
    search = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    return needs(next(filter(None, (shutil.which(name, path=search) for name in names)), None), names[0])


def free_port():
    """One that stays free until it is used: no outgoing connection gets it, and no other test process."""
    for port in _PORTS:
        with suppress(OSError):
            fcntl.lockf(_CLAIMS, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
            socket.create_server(("127.0.0.1", port)).close()
            return port
    raise RuntimeError("No port is free.")


def wait_until(condition, what="the condition", timeout=60):
    """Returns the first true value of `condition()`."""
    started = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - started
        assert waited < timeout, f"waited {timeout} s for {what}"
        time.sleep(min(0.05 + waited / 5, 0.5))  # asking often would take the processor from what is awaited
    return value
