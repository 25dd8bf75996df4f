import orjson
import pytest
from django.core.management import call_command

from cacher.live import dead_letters, loop
from cacher.models import Heartbeat
from data_collection.models import Event
from infrastructure.errors import InputError
from telemetry.bus.intake import publish
from telemetry.models import Counter, LastValues, RejectedMessage, Topic
from tests.cacher.test_live import make_trigger, restart


@pytest.fixture
def stuck(cacher, monkeypatch):
    """A cacher whose commit failed, since history cannot take a message with "odd"."""

    def prepare_history(accepted, write=loop.prepare_history):
        assert not any("odd" in payload for batch in accepted for payload in batch.payloads)
        return write(accepted)

    monkeypatch.setattr(loop, "prepare_history", prepare_history)
    make_trigger()
    publish("/m", [{"t": 91}, {"t": 92, "odd": "x" * 5000}, {"t": 93}])
    publish("/m", [{"t": 94, "odd": 1}, {"t": 95}])
    with pytest.raises(AssertionError):
        cacher.step()
    Heartbeat.objects.update(error=f"Cannot commit. {dead_letters.ADVICE}")
    return cacher


def test_nothing_is_set_aside_unasked(stuck):
    restart(stuck)
    with pytest.raises(AssertionError):
        stuck.step()


def test_only_the_failing_messages_are_set_aside_and_they_are_kept_whole(stuck, home):
    call_command("message_cacher", "--set-aside")
    restart(stuck)
    stuck.step()

    assert list(Event.objects.order_by("id").values_list("id", "values__t")) == [(1, 91), (2, 93), (3, 95)]
    assert (Topic.objects.get().messages, RejectedMessage.objects.count()) == (3, 2)
    kept = home / "set-aside.jsonl"
    payloads = [orjson.loads(line)["payload"] for line in kept.read_bytes().splitlines()]
    assert payloads == [{"t": 92, "odd": "x" * 5000}, {"t": 94, "odd": 1}]
    assert kept.stat().st_mode & 0o077 == 0

    publish("/m", {"odd": 2})
    restart(stuck)
    with pytest.raises(AssertionError):
        stuck.step()


def test_a_fault_that_many_messages_meet_sets_none_aside(stuck, home, monkeypatch):
    monkeypatch.setattr(dead_letters, "MAX_SET_ASIDE", 1)
    call_command("message_cacher", "--set-aside")
    restart(stuck)
    with pytest.raises(AssertionError):
        stuck.step()
    assert not (home / "set-aside.jsonl").exists()


def test_it_is_refused_while_the_cacher_works(cacher):
    with pytest.raises(InputError, match="not stuck"):
        call_command("message_cacher", "--set-aside")


def test_a_topic_that_is_found_on_the_way_to_the_failing_message_keeps_its_last_values(cacher, monkeypatch):
    monkeypatch.setattr("telemetry.bus.log.READ_ENTRIES", 1)
    publish("/new", {"a": 1})
    publish("/new", {"b": 2})
    Counter.store({dead_letters.ASKED: 1})
    restart(cacher)
    while cacher.step():
        pass
    assert orjson.loads(LastValues.objects.get().values) == {"a": 1, "b": 2}
