"""Settings that are worked out from environment variables."""

import sqlite3
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, quote, urlsplit

from infrastructure.access.provider import ROLES, Provider
from infrastructure.errors import InputError

LOOPBACK = ["localhost", "127.0.0.1", "[::1]"]
EVERY_INTERFACE = ("0.0.0.0", "::")
OLDEST_SQLITE = (3, 35)  # for RETURNING. Django would accept 3.31.
_ENCODING = "In a password, write # as %23, / as %2F, ? as %3F and @ as %40."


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


def tile_url(given: str) -> str:
    url = given.strip()
    has_place = "{z}" in url and "{x}" in url and ("{y}" in url or "{-y}" in url)
    if url and not (has_place and _has_scheme(url, "http", "https")):
        raise InputError("TIDEGATE_TILE_URL must look like https://tiles.example.org/{z}/{x}/{y}.png.")
    return url


def allowed_hosts(url: str, host: str, others: list[str]) -> list[str]:
    if host in EVERY_INTERFACE and url.startswith("http:"):
        return ["*"]  # devices reach it by addresses and names that it cannot know
    return list(dict.fromkeys([bracketed(urlsplit(url).hostname or ""), bracketed(host), *LOOPBACK, *others]))


def redis_url(given: str, password: str = "") -> str:
    """`password` is as typed, and serves if the URL has none."""
    if given and not _has_scheme(given, "redis", "rediss"):
        raise InputError(f"REDIS_URL must look like redis://:password@host:6379/0. {_ENCODING}")
    if given and "db" in parse_qs(urlsplit(given).query):  # redis-py obeys it, and Celery does not
        raise InputError("REDIS_URL must give the database as its path, such as /2, and not as ?db=2.")
    url = urlsplit(given)
    if given and password and url.password is None:
        user, _, host = url.netloc.rpartition("@")
        return url._replace(netloc=f"{user}:{quote(password, safe='')}@{host}").geturl()
    return given


def oidc_provider(variables: Mapping[str, str]) -> Provider | None:
    names = ("ISSUER", "CLIENT_ID", "CLIENT_SECRET", "ROLE_CLAIM", "ROLES", "SCOPES")
    given = [variables.get(f"TIDEGATE_OIDC_{name}", "").strip() for name in names]
    if not any(given):
        return None
    issuer, client_id, secret, claim, roles, scopes = given
    if not (issuer and client_id and secret):
        raise InputError(f"Single sign-on also needs TIDEGATE_OIDC_{names[given.index('')]}.")
    is_local = _has_scheme(issuer, "http") and bracketed(urlsplit(issuer).hostname or "") in LOOPBACK
    if not (is_local or _has_scheme(issuer, "https")):
        raise InputError("TIDEGATE_OIDC_ISSUER must look like https://login.example.org/realms/main.")
    return Provider(
        issuer.removesuffix("/.well-known/openid-configuration").rstrip("/"),
        client_id,
        secret,
        claim or "groups",
        _oidc_roles(roles) or tuple((f"tidegate-{role}", role) for role in ROLES),
        " ".join(dict.fromkeys(["openid", *(scopes or "profile email").replace(",", " ").split()])),
    )


def _oidc_roles(text: str) -> tuple[tuple[str, str], ...]:
    """Semicolons separate them too, for values that hold commas, as a directory's names do."""
    pairs = []
    for part in filter(str.strip, text.split(";" if ";" in text else ",")):
        value, _, role = map(str.strip, part.rpartition("="))
        if not value or role.lower() not in ROLES:
            raise InputError(
                f'TIDEGATE_OIDC_ROLES has "{part.strip()}". Write it like night-shift=operator,staff=viewer. '
                f"The roles are {', '.join(ROLES)}."
            )
        pairs.append((value, role.lower()))
    return tuple(pairs)


def database(url: str, home: Path) -> dict[str, Any]:
    return _postgresql(url) if url else _sqlite(home)


def _has_scheme(url: str, *schemes: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in schemes and parts.port != 0
    except ValueError:
        return False


def _postgresql(url: str) -> dict[str, Any]:
    import environ

    chosen = environ.Env.db_url_config(url) if _has_scheme(url, "postgres", "postgresql") else {}
    if not chosen.get("NAME"):
        raise InputError(f"DATABASE_URL must look like postgres://user:password@host:5432/name. {_ENCODING}")
    # The keep-alives find a server that vanished without closing the connection.
    patience = {"connect_timeout": 5, "keepalives_idle": 15, "keepalives_interval": 5, "keepalives_count": 3}
    options = patience | chosen.get("OPTIONS", {})
    return chosen | {
        "CONN_MAX_AGE": None,
        "CONN_HEALTH_CHECKS": True,
        "DISABLE_SERVER_SIDE_CURSORS": True,  # a pooler may send the next fetch to another server connection
        "OPTIONS": options,
    }


def _sqlite(home: Path) -> dict[str, Any]:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise InputError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and Tidegate needs "
            f"{'.'.join(map(str, OLDEST_SQLITE))} or later. Use another Python, or set DATABASE_URL."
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
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA journal_size_limit=67108864;"
                "PRAGMA wal_autocheckpoint=0"  # see infrastructure.checkpoints
            ),
        },
        "TEST": {"NAME": home / "test.sqlite3"},  # a file, so that threads lock as they do in production
    }
