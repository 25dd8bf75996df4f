"""Settings that are worked out from environment variables."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ

from telemetry.errors import InputError

LOOPBACK = ["localhost", "127.0.0.1", "[::1]"]
EVERY_INTERFACE = ("0.0.0.0", "::")


def bracketed(host: str) -> str:
    """A host as a URL spells it."""
    return f"[{host}]" if ":" in host else host


def port(given: str) -> int:
    if not (given.isdecimal() and 0 < int(given) < 65536):
        raise InputError(f'"{given}" is not a port. Use a number from 1 to 65535.')
    return int(given)


def public_url(given: str, host: str, port: int) -> str:
    if not given:
        local = host in (*EVERY_INTERFACE, "127.0.0.1")
        return f"http://{'localhost' if local else bracketed(host)}:{port}"
    try:
        url = urlsplit(given.strip().rstrip("/"))
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable or url.path or url.query or url.fragment or url.username:
        raise InputError(
            "TIDEGATE_URL must be a scheme and a host, with no path, such as https://tidegate.example.org "
            "or http://192.168.1.20:8000."
        )
    return f"{url.scheme}://{url.netloc.lower()}"


def allowed_hosts(url: str, host: str, others: list[str]) -> list[str]:
    if host in EVERY_INTERFACE and url.startswith("http:"):
        return ["*"]  # devices reach it by addresses and names that it cannot know
    return list(dict.fromkeys([bracketed(urlsplit(url).hostname or ""), bracketed(host), *LOOPBACK, *others]))


def database(url: str, home: Path) -> dict[str, Any]:
    scheme = url.partition(":")[0].lower()
    if scheme in ("postgres", "postgresql"):
        chosen = environ.Env.db_url_config(url)
        # The keep-alives find a server that vanished without closing the connection.
        patience = {
            "connect_timeout": 5,
            "keepalives_idle": 15,
            "keepalives_interval": 5,
            "keepalives_count": 3,
        }
        options = patience | chosen.get("OPTIONS", {})
        return chosen | {"CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True, "OPTIONS": options}
    if url:
        raise InputError(
            "DATABASE_URL must look like postgres://user:password@host:5432/name. Unset it to use SQLite."
        )
    return {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": home / "tidegate.sqlite3",
        "CONN_MAX_AGE": None,
        "OPTIONS": {
            # A transaction that first reads and then writes fails at once on a busy database; this one waits.
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
            "init_command": (
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA journal_size_limit=67108864"
            ),
        },
        "TEST": {"NAME": home / "test.sqlite3"},  # a file, so that threads lock as they do in production
    }
