"""Servers for tests, started when first needed. Those named `own_...` may be stopped and wiped."""

import os
import secrets
from contextlib import ExitStack

import pytest

from tests.servers.server import NotInstalledError
from tests.support.services import needs


@pytest.fixture(scope="session")
def running():
    """`running(Redis)` is this test run's one Redis, started again if a test stopped it."""
    servers = {}

    def server(kind):
        if kind not in servers:
            try:
                servers[kind] = stack.enter_context(kind())
            except NotInstalledError as missing:
                needs(None, str(missing))
        servers[kind].start()
        return servers[kind]

    with ExitStack() as stack:
        yield server


@pytest.fixture
def own_redis(running):
    from tests.servers.redis import Redis

    return running(Redis)


@pytest.fixture
def own_postgres(running):
    from tests.servers.postgres import Postgres

    return running(Postgres)


@pytest.fixture
def own_pulsar(running):
    from tests.servers.pulsar import Pulsar

    return running(Pulsar)


@pytest.fixture
def redis_url(request):
    return os.getenv("REDIS_URL") or request.getfixturevalue("own_redis").url


@pytest.fixture
def pulsar_url(request, monkeypatch):
    """The broker in PULSAR_URL, if that is set. Each test has its own subscription and intake topic."""
    monkeypatch.setenv("PULSAR_SUBSCRIPTION", f"test-{secrets.token_hex(4)}")
    return os.getenv("PULSAR_URL") or request.getfixturevalue("own_pulsar").url
