import pytest

from cacher.live import Cacher
from infrastructure.errors import InputError
from telemetry.bus.intake import publish
from telemetry.models import Topic

HOT = "triggers: [{key: hot, variables: {t: /m.t}, condition: t > 90, hold: 1m}]"


@pytest.fixture(autouse=True)
def _received(db):
    Topic.objects.create(name="/m", device_field="id", time_field="at", time_unit="s")
    cacher = Cacher()
    assert cacher.start()
    publish(
        "/m",
        [{"id": "a", "at": 100, "t": 95}, {"id": "b", "at": 110, "t": 5}, {"id": "a", "at": 200, "t": 5}],
    )
    cacher.step()
    cacher.close()


def test_a_new_rule_is_tried_on_history_with_the_topics_stored_settings(backtest):
    (record,) = backtest(HOT, "--history", "--from", "1h", "--format", "jsonl").records
    assert (record["device"], record["fired"], record["end"]) == (
        "a",
        "1970-01-01T00:02:40Z",
        "1970-01-01T00:03:20Z",
    )


def test_a_stretch_with_no_messages_is_an_error(backtest):
    with pytest.raises(InputError, match="History has no messages on /m in that time"):
        backtest(HOT, "--history", "--to", "1h")
