"""Tidegate's own entries, and getting in to the broker."""

import threading
from dataclasses import replace

import orjson
import pytest

from infrastructure.errors import InputError
from telemetry.bus.contract import BusMismatchError, BusUnavailableError, Entry
from telemetry.bus.pulsar import PulsarBus, entries
from telemetry.bus.pulsar.broker import Broker
from telemetry.bus.pulsar.position import Position
from telemetry.bus.pulsar.sender import NUMBER_PROPERTY
from telemetry.line_protocol.entries import entries_of
from telemetry.line_protocol.parsing import parse_lines
from telemetry.topic_names import PULSAR_PREFIX
from tests.telemetry.bus.reading import bodies_from, read_all

cluster = pytest.mark.cluster


@pytest.fixture
def intake(pulsar_bus, producer_for):
    return producer_for(pulsar_bus.broker.intake_topic.removeprefix(PULSAR_PREFIX))


@cluster
def test_an_entry_larger_than_a_pulsar_message_arrives_whole(pulsar_bus):
    messages = [{"n": number, "text": "x" * 1000} for number in range(9000)]

    pulsar_bus.publish([Entry("/t", orjson.dumps(messages))])

    assert [one for body in bodies_from(pulsar_bus.reader({})) for one in orjson.loads(body)] == messages


def test_parts_have_keys_of_their_own_and_no_message_or_point_is_cut(monkeypatch):
    monkeypatch.setattr(entries, "MAX_BODY_SIZE", 30)
    messages = [{"v": 7**power} for power in range(20)]

    parts = list(entries.parts_of(Entry("/t", orjson.dumps(messages), key="k")))

    assert [message for part in parts for message in orjson.loads(part.body)] == messages
    assert all(len(part.body) <= 30 for part in parts)
    assert len({part.key for part in parts}) == len(parts)
    (point,) = entries_of(parse_lines(b'cpu text="0123456789" 10', "db"))  # stored, its time is a line feed
    with pytest.raises(InputError, match="one message holds at most"):
        list(entries.parts_of(point))
    with pytest.raises(InputError, match="one message holds at most"):
        list(entries.parts_of(Entry("/t", orjson.dumps([{"text": "x" * 30}]))))


@cluster
def test_what_the_client_sends_twice_is_read_once_even_across_a_crash(pulsar_bus, intake):
    def send(number):
        properties = entries.properties_of(Entry("/t", b"")) | {NUMBER_PROPERTY: f"web {number}"}
        intake.send(b"%d" % number, properties=properties)

    for number in (0, 1, 1, 2):
        send(number)
    reader = pulsar_bus.reader({})
    found, positions = read_all(reader)
    reader.close()
    for number in (1, 2, 3):
        send(number)

    assert [body for _, body, _ in found] + bodies_from(pulsar_bus.reader(positions)) == [
        b"0",
        b"1",
        b"2",
        b"3",
    ]


@cluster
def test_a_newer_format_is_refused(pulsar_bus, intake):
    intake.send(b"{}", properties={entries.PROPERTY: '[2, {"anything": 1}]'})

    with pytest.raises(InputError, match="newer Tidegate"):
        read_all(pulsar_bus.reader({}))


@cluster
def test_a_second_reader_is_kept_out(pulsar_bus):
    first = pulsar_bus.reader({})

    with pytest.raises(BusUnavailableError, match="another cacher"):
        pulsar_bus.reader({})
    pulsar_bus.publish([Entry("/t", b"1")])
    assert bodies_from(first) == [b"1"]


@cluster
@pytest.mark.parametrize("entries_ahead", [-1, 0, 1])
def test_other_messages_in_the_places_already_read_are_not_skipped(pulsar_bus, entries_ahead):
    """A wiped broker numbers its messages from the start again, and may have passed the stored position."""
    pulsar_bus.publish([Entry("/t", b"%d" % number) for number in range(3)])
    reader = pulsar_bus.reader({})
    _, positions = read_all(reader)
    reader.close()
    [key] = [key for key in positions if key.endswith(pulsar_bus.broker.intake_topic)]
    ledger, entry, index = Position.parse(positions[key]).place
    positions[key] = str(Position((ledger, entry + entries_ahead, index), "of the message before the wipe"))

    with pytest.raises(BusMismatchError, match="wiped"):
        reader = pulsar_bus.reader(positions)
        for _ in range(100):
            assert not reader.read(0.1).arrivals
            reader.acknowledge()
    assert bodies_from(pulsar_bus.reader({})) == [b"0", b"1", b"2"]


@cluster
def test_a_reader_that_is_closed_just_as_messages_come_leaves_no_thread(pulsar_bus):
    pulsar_bus.publish([Entry("/t", b"%d" % number) for number in range(3)])
    before = set(threading.enumerate())

    for _ in range(800):
        pulsar_bus.reader({}).close()

        assert not [one for one in set(threading.enumerate()) - before if one.name == "pulsar-fetch"]


@cluster
def test_publishing_waits_while_the_token_file_is_missing(pulsar_bus, tmp_path):
    bus = PulsarBus(replace(pulsar_bus.broker, token_file=str(tmp_path / "being replaced")))

    with pytest.raises(BusUnavailableError, match="PULSAR_TOKEN_FILE"):
        bus.publish([Entry("/t", b"1")])


@cluster
class TestGettingIn:
    @pytest.fixture
    def secured(self, pulsar_bus, own_pulsar, monkeypatch, tmp_path):
        (tmp_path / "token").write_text(own_pulsar.token() + "\n")
        monkeypatch.setenv("PULSAR_TOKEN_FILE", str(tmp_path / "token"))
        monkeypatch.setenv("PULSAR_TLS_CA_FILE", str(own_pulsar.certificate))
        monkeypatch.setattr("telemetry.bus.pulsar.broker.TIMEOUT_SECONDS", 2)
        return Broker.from_environment(own_pulsar.tls_url)

    def test_with_a_token_over_tls(self, secured, monkeypatch):
        monkeypatch.setattr("telemetry.bus.pulsar.broker.TIMEOUT_SECONDS", 20)
        bus = PulsarBus(secured)
        bus.publish([Entry("/t", b"1")])
        assert bodies_from(bus.reader({})) == [b"1"]
        bus.close()

    @pytest.mark.parametrize("fault", ["wrong token", "unknown authority", "wrong host name"])
    def test_is_refused(self, secured, fault):
        changes = {
            "wrong token": {"token_file": "", "token": "wrong"},
            "unknown authority": {"ca_file": ""},
            "wrong host name": {"url": secured.url.replace("127.0.0.1", "localhost")},
        }
        with pytest.raises(BusUnavailableError):
            PulsarBus(replace(secured, **changes[fault])).publish([Entry("/t", b"1")])


@pytest.mark.parametrize(
    ("url", "variables", "message"),
    [
        ("localhost:6650", {}, "PULSAR_URL must look like"),
        ("pulsar://h", {"PULSAR_SUBSCRIPTION": "a/b"}, "PULSAR_SUBSCRIPTION takes"),
        ("pulsar://h", {"PULSAR_TOKEN_FILE": "missing"}, "PULSAR_TOKEN_FILE names missing"),
        ("pulsar://h", {"PULSAR_TLS_CA_FILE": __file__}, "pulsar\\+ssl"),
        ("pulsar+ssl://h", {"PULSAR_TLS_CERT_FILE": __file__}, "Set both"),
    ],
)
def test_a_wrong_setting_is_named(monkeypatch, url, variables, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    with pytest.raises(InputError, match=message):
        Broker.from_environment(url)
