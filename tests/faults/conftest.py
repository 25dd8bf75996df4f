import secrets

import pytest


@pytest.fixture
def cluster(tmp_path, own_postgres, own_redis, own_pulsar):
    from tests.faults.cluster import Cluster

    with Cluster(tmp_path, own_postgres.new_database(), own_redis.url, own_pulsar.url) as cluster:
        yield cluster


@pytest.fixture
def topic():
    return f"/fleet/t{secrets.token_hex(4)}"
