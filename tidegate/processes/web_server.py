"""The web server: granian."""

import ctypes
import errno
import logging
import multiprocessing
import resource
import signal
import socket
from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from django.conf import settings
from django.db import connections
from django.utils.module_loading import import_string

from infrastructure.errors import InputError
from tidegate.processes.parent_watch import stop_when_closed

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 4096  # for each worker; more wait in the system's queue
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def add_arguments(parser: ArgumentParser) -> None:
    """The entry point has already put --host and --port in the settings."""
    parser.add_argument("--host", help="default: 127.0.0.1; use 0.0.0.0 to let other machines in")
    parser.add_argument("--port", help="default: 8000")
    parser.add_argument("--workers", type=_count, default=1, help="web server processes; default: 1")
    parser.add_argument(
        "--threads",
        type=_count,
        default=settings.WEB_THREADS,
        help="requests at once in each; default: %(default)s",
    )


def _count(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 1024):
        raise ArgumentTypeError("use a number from 1 to 1024")
    return int(text)


def check_address(host: str, port: int) -> None:
    """Granian would share the port with another granian, and say nothing."""
    try:
        family, address = _resolve(host)
        socket.create_server((address, port), family=family).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise InputError(
                f"Port {port} is already in use. Stop the program that has it, or choose another with --port."
            ) from None
        reason = (error.strerror or "").partition(" (while")[0]
        raise InputError(
            f"Cannot listen on {host}, port {port}: {reason}. Check --host and --port."
        ) from None


def _resolve(host: str) -> tuple[socket.AddressFamily, str]:
    """Granian takes only an address. Of a name's addresses, IPv4 sorts first."""
    return min((found[0], str(found[4][0])) for found in socket.getaddrinfo(host, None))


def serve(host: str, port: int, workers: int, threads: int) -> None:
    from granian import Granian
    from granian.constants import HTTPModes, Interfaces
    from granian.http import HTTP1Settings
    from granian.log import LogLevels

    settings.WEB_THREADS = threads  # the workers are forked from here
    connections.close_all()  # a connection must not cross a fork
    # A service usually starts with 1,024 files allowed, which as many stalled clients would use up.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    Granian(
        settings.ASGI_APPLICATION,
        address=_resolve(host)[1],
        port=port,
        interface=Interfaces.ASGINL,
        http=HTTPModes.http1,  # to tell the versions apart, it would wait for ever for a client's first byte
        http1_settings=HTTP1Settings(header_read_timeout=settings.WEB_MAX_STALL_SECONDS * 1000),
        websockets=False,
        workers=workers,
        backpressure=MAX_CONNECTIONS,
        respawn_failed_workers=True,
        respawn_interval=0,
        workers_kill_timeout=3,
        log_level=LogLevels.error,
        log_dictconfig=_granian_logging(),
    ).serve(target_loader=_load_application, wrap_loader=False)


def _granian_logging() -> dict[str, Any]:
    ours: dict[str, Any] = settings.LOGGING
    return ours | {"loggers": {**ours["loggers"], "_granian": {"handlers": []}}}


def _load_application() -> Any:
    """Runs in each of granian's workers, which would otherwise outlive it."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # the handler inherited from granian does nothing here
    if parent := multiprocessing.parent_process():
        stop_when_closed(parent.sentinel)
    _keep_freed_memory()
    application = import_string(settings.ASGI_APPLICATION)
    log.info("Tidegate is at %s", settings.TIDEGATE_URL)
    return application


def _keep_freed_memory() -> None:
    """Or glibc gives back each batch's few megabytes, and asking for them again takes a sixth of a write's time."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 4 << 20)
        mallopt(_M_TRIM_THRESHOLD, 16 << 20)
