from fnmatch import fnmatchcase
from itertools import combinations

import orjson
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from gateways.mqtt import retained
from gateways.mqtt.inbox import Inbox
from gateways.mqtt.packets import Received
from gateways.mqtt.retained import Seen
from gateways.mqtt.subscription import SubscriptionRule
from infrastructure.errors import InputError
from telemetry.payloads import parse_json


def take(payload, topic="fleet/r7/temp", mqtt_filter="fleet/{device}/temp", fields=None):
    inbox = Inbox([SubscriptionRule(mqtt_filter)], fields or {})
    return inbox.entries([Received(topic, payload)], Seen())


@pytest.mark.parametrize(
    ("payload", "value"),
    [
        *[
            (spelling, 21.5)
            for spelling in (b"21.5", b" +021.50\r\n", b"2.15e1", b"\xef\xbb\xbf21.5", b"21.5\0")
        ],
        *[(b"-3", -3), (b".5", 0.5), (b"nan", None), (b"null", None), (b"True", True), (b"false", False)],
        *[(b"-007", -7), (b"0", 0), (b"8947010012345678901", 8947010012345678901), (b"9" * 22, "9" * 22)],
        *[(b"ON", "ON"), (b'"7"', "7"), ("åpen dør".encode(), "åpen dør"), (b"[1, 2]", [1, 2])],
    ],
)
def test_a_bare_value_is_wrapped(payload, value):
    [entry] = take(payload)
    assert (entry.topic, entry.body) == ("/fleet/temp", orjson.dumps([{"value": value, "device": "r7"}]))


def test_the_mqtt_topic_names_the_device_whatever_the_payload_says():
    [entry] = take(b'[{"t": 1, "device": "r9"}, {"t": 2}]')
    assert orjson.loads(entry.body) == [{"t": 1, "device": "r7"}, {"t": 2, "device": "r7"}]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ((b'{"t": 1',), "not JSON"),
        ((b"\xff\x01",), "Binary"),
        ((b"\x08\x01",), "printable"),
        ((b"1" * (2**20 + 1),), "limit is 1,048,576"),
        ((b"[" + b"{}," * 10_000 + b"{}]",), "limit is 10,000"),
        ((b"[" * 99 + b"]" * 99,), "nests"),
        ((b"1", "fleet//temp"), "{device} level"),
        ((b"1", "tidegate/events", "#"), "Only Tidegate"),
        ((b"1", "a" * 300, "#"), "at most 200"),
        ((b"1", "fleet/r7/temp", "fleet/{device}/temp", {"/fleet/temp": "none"}), "is shared"),
    ],
    ids=range(10),
)
def test_a_bad_message_is_rejected_with_its_reason(arguments, reason):
    [entry] = take(*arguments)
    assert entry.kind == "rejected" and reason in entry.options["reason"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32-le", "latin-1"])
@pytest.mark.parametrize("text", ['{"dør": 1}', '{"dør": "一"}', "åpen", '"å"'])
def test_another_encoding_is_not_guessed_or_shown(text, encoding):
    [entry] = take(text.encode(encoding, "replace"))
    assert (entry.kind, entry.body) == ("rejected", b"") and "UTF-8" in entry.options["reason"]


def test_clearing_a_retained_message_is_no_message():
    assert take(b"") == []


@given(st.binary() | st.text('{}[]",:1e.a\\u d8').map(str.encode))
def test_no_payload_spoils_its_batch(payload):
    for entry in take(payload):
        assert entry.kind == "rejected" or all(each["device"] == "r7" for each in parse_json(entry.body)[0])


@given(st.lists(st.sampled_from([b'{"a": 1}', b'{"a": NaN}', b"{a}", b'{"a": 2}\0', b"7", b"{},{}", b""])))
def test_a_payload_is_read_the_same_among_others(payloads):
    def read(entries):
        return [each for e in entries for each in (orjson.loads(e.body) if e.kind == "json" else [e.body])]

    inbox = Inbox([SubscriptionRule("fleet/{device}/temp")], {})
    together = inbox.entries([Received("fleet/r7/temp", payload) for payload in payloads], Seen())
    assert read(together) == [each for payload in payloads for each in read(take(payload))]


def test_messages_keep_their_order_across_topics():
    inbox = Inbox([SubscriptionRule("{device}/#")], {})
    messages = [Received(topic, b"1") for topic in ("r1/command", "r2/command", "r1/ack", "r1/command")]
    assert [entry.topic for entry in inbox.entries(messages, Seen())] == ["/command", "/ack", "/command"]


@given(st.lists(st.tuples(st.sampled_from(["r1", "r2", "r3", "all"]), st.sampled_from("abc")), max_size=12))
def test_only_messages_of_different_devices_pass_each_other(senders):
    inbox = Inbox([SubscriptionRule("fleet/{device}/#"), SubscriptionRule("all/#")], {})
    names = [f"all/{topic}" if device == "all" else f"fleet/{device}/{topic}" for device, topic in senders]
    entries = inbox.entries([Received(name, b"%d" % place) for place, name in enumerate(names)], Seen())
    order = [message["value"] for entry in entries for message in orjson.loads(entry.body)]

    assert sorted(order) == list(range(len(senders)))
    for first, second in combinations(order, 2):
        devices = {senders[first][0], senders[second][0]}
        assert first < second or (len(devices) == 2 and "all" not in devices)


def test_a_fleet_that_sends_on_several_topics_takes_one_entry_for_each():
    messages = [Received(f"r{n}/{topic}", b"1") for n in range(100) for topic in ("temp", "door")]
    assert len(Inbox([SubscriptionRule("{device}/#")], {}).entries(messages, Seen())) == 2


@pytest.mark.parametrize(
    ("mqtt_filter", "mistake"),
    [
        *[("a/#/b", "come last"), ("a/b+", "not a wildcard"), ("a/{robot}", "{device}"), ("a/*", "wildcard")],
        *[("{device}/{device}", "Only one"), ("{device}", "Give it a topic"), ("$share/g/a", "shared")],
        *[("tidegate/#", "Only Tidegate"), (" ", "1 to 500")],
    ],
)
def test_a_wrong_filter_is_explained(mqtt_filter, mistake):
    with pytest.raises(InputError) as refusal:
        SubscriptionRule(mqtt_filter).tidied()
    assert mistake in str(refusal.value)


LEVELS = ["a", "b[1]", "$s", ""]
topics = st.lists(st.sampled_from(LEVELS), min_size=1, max_size=3).map("/".join)
filters = st.builds(
    lambda levels, rest: SubscriptionRule("/".join(levels + rest)),
    st.lists(st.sampled_from([*LEVELS, "+", "+", "{device}"]), min_size=1, max_size=3, unique=True),
    st.sampled_from([[], ["#"]]),
)


@given(filters, filters, st.lists(topics, min_size=20, max_size=20))
def test_matching_agrees_with_paho_and_an_outage_covers_what_matches(rule, other, names):
    assume(rule.filter.startswith(("a", "b", "$", "+")))
    for name in filter(None, names):
        assert rule.overlaps(name) == topic_matches_sub(rule.mqtt_filter, name)
        if rule.overlaps(name) and other.overlaps(name):
            assert rule.overlaps(other.filter)
        if rule.overlaps(name) and all(name.split("/")):
            assert any(fnmatchcase(rule.route(name)[0], pattern) for pattern in rule.topic_patterns())


def test_a_retained_message_among_live_ones_that_are_not_retained_is_news_once():
    seen, (topic, will, live) = Seen(), map(retained.digest, (b"status", b"offline", b"online"))
    assert seen.is_news(topic, will, True, False) and seen.is_news(topic, live, False, False)
    assert not Seen(seen.take_stored()).is_news(topic, will, True, True)


def test_only_the_topics_heard_last_are_remembered(monkeypatch):
    monkeypatch.setattr(retained, "MAX_TOPICS", 2)
    seen, (a, b, c) = Seen(), map(retained.digest, (b"a", b"b", b"c"))
    news = [seen.is_news(topic, a, True, False) for topic in (a, b, a, c, a, b)]
    assert news == [True, True, False, True, False, True]


def test_newer_state_is_refused():
    with pytest.raises(InputError, match="newer Tidegate"):
        Seen(bytes([retained.FORMAT + 1]))
