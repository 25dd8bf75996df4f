import random
import secrets

import orjson
import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from infrastructure.errors import InputError
from telemetry.cache import writer as writer_module
from telemetry.cache.latest import Latest, devices_on, latest, latest_of
from telemetry.cache.layout import Row, redis_client, topic_key
from telemetry.cache.writer import CacheWriter
from telemetry.models import LastValues

pytestmark = pytest.mark.django_db


def store(topic, device, values, received=2_000_000_000):
    row = Row(topic, device, received, received - 1, orjson.dumps(values).decode(), False)
    LastValues.objects.update_or_create(topic=topic, device=device, defaults=row._asdict())
    return row


def read(topic, device):
    """The values, and where they came from."""
    with CaptureQueriesContext(connection) as queries:
        found = latest(topic, device)
    return found and found.values, "database" if queries else "redis"


@pytest.fixture
def writer(own_redis, settings, monkeypatch):
    settings.REDIS_URL = own_redis.url
    monkeypatch.setenv("REDIS_PREFIX", f"test[{secrets.token_hex(4)}]")
    monkeypatch.setattr(writer_module, "RETRY_SECONDS", 0)
    monkeypatch.setattr(writer_module, "RENEW_SECONDS", 0)
    redis_client().flushall()
    return CacheWriter()


def test_without_redis_the_table_is_the_cache():
    CacheWriter().write(
        [store("/t", "b", {"v": 1}), store("/t", "a", {"v": 2}), store("/shared", "", {"v": 3})]
    )

    assert devices_on("/t") == ["a", "b"]
    assert [found.device for found in latest_of("/t", ["b", "unheard", "a\0", "a"])] == ["b", "a"]
    assert latest("/shared") == Latest("/shared", None, 2_000_000_000, 1_999_999_999, {"v": 3}, False)


@pytest.mark.cluster
class TestInRedis:
    @pytest.mark.parametrize("option", ["unknown=1", "ssl_cert_reqs=required", "socket_timeout=soon"])
    def test_a_wrong_option_in_the_url_is_refused(self, writer, settings, option):
        settings.REDIS_URL += f"?{option}"

        with pytest.raises(InputError, match="REDIS_URL"):
            writer.write()

    def test_readers_need_no_query(self, writer):
        writer.write([store("/t", "r1", {"v": 1})])
        writer.write([store("/t", "r1", {"v": "a b"}), store("/new", "", {"v": 2})])

        assert read("/t", "r1") == ({"v": "a b"}, "redis")
        assert read("/new", None) == ({"v": 2}, "redis")
        assert read("/t", "unheard") == (None, "redis")

    def test_a_batch_is_one_transaction_and_no_query(self, writer, django_assert_num_queries):
        writer.write([store("/t", "r0", {"v": 0}), store("/u", "r0", {"v": 0})])
        rows = [store(topic, f"r{number}", {"v": 1}) for topic in ("/t", "/u") for number in range(50)]
        redis_client().config_resetstat()

        with django_assert_num_queries(0):
            writer.write(rows)

        calls = redis_client().info("commandstats")
        assert (calls["cmdstat_exec"]["calls"], calls["cmdstat_hset"]["calls"]) == (1, 2)

    def test_a_flush_is_mended_without_a_new_message(self, writer):
        writer.write([store("/t", "r1", {"v": 1})])
        redis_client().flushall()
        assert read("/t", "r1") == ({"v": 1}, "database")

        writer.write()

        assert read("/t", "r1") == ({"v": 1}, "redis")

    def test_it_touches_only_its_own_keys(self, writer):
        redis_client().set("someone else's", "kept")
        store("/gone", "r1", {"v": 1})
        writer.write()
        LastValues.objects.all().delete()

        CacheWriter().write()

        assert len(redis_client().keys()) == 2
        assert redis_client().get("someone else's") == "kept"

    def test_redis_being_down_stops_nothing(self, writer, own_redis):
        writer.write([store("/t", "r1", {"v": 1})])
        own_redis.stop()
        writer.write([store("/t", "r1", {"v": 2})])
        assert read("/t", "r1") == ({"v": 2}, "database")

        own_redis.start()
        writer.write()

        assert read("/t", "r1") == ({"v": 2}, "redis")

    def test_a_topic_past_the_bound_is_read_from_the_database(self, writer, monkeypatch):
        monkeypatch.setattr(writer_module, "MAX_BYTES", 20_000)
        writer.write([store("/small", "r1", {"v": 1}), store("/large", "r0", {"v": 1})])
        for _ in range(2):
            writer.write([store("/large", f"r{number}", {"v": "x" * 1000}) for number in range(1, 40)])

        assert not redis_client().exists(topic_key("/large"))
        assert read("/large", "r0") == ({"v": 1}, "database")
        assert read("/small", "r1") == ({"v": 1}, "redis")

    def test_after_each_write_it_equals_the_table_whatever_befell_redis(self, writer):
        chance, redis, snapshot = random.Random(3), redis_client(), {}
        for step in range(150):
            topic, device = chance.choice(["/a", "/b"]), chance.choice("xyz")
            match chance.randrange(12):
                case 0:
                    redis.flushall()
                case 1:
                    redis.delete(topic_key(topic))
                case 2:
                    snapshot = {key: redis.dump(key) for key in redis.keys()}  # noqa: SIM118
                case 3:
                    for key, dump in snapshot.items():
                        redis.restore(key, 0, dump, replace=True)
                case 4:  # a crash between the commit and the write
                    store(topic, "x", {"unwritten": step})
                    writer = CacheWriter()
            if chance.random() < 0.2:
                LastValues.objects.filter(topic=topic, device=device).delete()
                writer.write(removed=[(topic, device)])
            else:
                writer.write([store(topic, device, {"v": step})])

            cached = {
                (t, one.device): one.values for t in ("/a", "/b") for one in latest_of(t, devices_on(t))
            }
            assert cached == {
                (row.topic, row.device): orjson.loads(row.values) for row in LastValues.objects.all()
            }
