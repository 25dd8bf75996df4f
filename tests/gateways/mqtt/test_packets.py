"""Held equal to paho, which reads and writes the other end of a socket pair."""

import socket
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt import client as paho
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from gateways.mqtt import packets
from gateways.mqtt.packets import PacketReader

texts = st.text(st.characters(categories=["L", "N"]), min_size=1, max_size=150)
sizes = st.sampled_from([0, 1, 100, 127, 128, 16_383, 16_384])
messages = st.tuples(
    texts, st.builds(bytes.ljust, st.binary(), sizes), st.integers(0, 2), st.booleans(), texts
)


@contextmanager
def paho_client(is_v5, client_id="gate", username=None, password=None):
    """Yields it, its CONNECT packet, and a function that returns what it has sent since."""
    near, far = socket.socketpair()
    client = paho.Client(
        paho.CallbackAPIVersion.VERSION2,
        client_id,
        clean_session=None if is_v5 else False,
        protocol=paho.MQTTv5 if is_v5 else paho.MQTTv311,
    )
    client._create_socket = lambda: near
    client.username_pw_set(username, password)
    terms = Properties(PacketTypes.CONNECT)
    terms.SessionExpiryInterval, terms.ReceiveMaximum = packets.SESSION_SECONDS, packets.MAX_IN_FLIGHT
    with near, far:
        options = {"clean_start": False, "properties": terms} if is_v5 else {}
        client.connect("unused", keepalive=packets.KEEPALIVE_SECONDS, **options)
        yield client, far.recv(2**20), lambda: far.recv(2**20)


@given(st.booleans(), texts, texts, texts | st.just(""), texts)
def test_requests_are_written_as_paho_writes_them(is_v5, client_id, username, password, name):
    with paho_client(is_v5, client_id, username, password or None) as (client, connect, sent):
        assert packets.connect(is_v5, client_id, username, password) == connect
        assert packets.subscribe(is_v5, client.subscribe(name, qos=1)[1], name) == sent()
        assert packets.unsubscribe(is_v5, client.unsubscribe(name)[1], name) == sent()
        assert packets.publish(is_v5, client.publish(name, b"{}", qos=1).mid, name, b"{}") == sent()


@given(st.booleans(), st.lists(messages, min_size=1, max_size=4), st.lists(st.integers(0, 400), max_size=5))
def test_what_paho_publishes_is_read_wherever_the_stream_is_cut(is_v5, published, cuts):
    stream, expected = b"", []
    with paho_client(is_v5) as (client, _, sent):
        for topic, payload, qos, retain, note in published:
            properties = Properties(PacketTypes.PUBLISH)
            properties.UserProperty = ("note", note)
            number = client.publish(topic, payload, qos, retain, properties if is_v5 else None).mid
            expected.append(packets.Received(topic, payload, retain, qos, number if qos else 0))
            stream += sent() + bytes([packets.PINGRESP, 0])
    reader, edges = PacketReader(is_v5), [0, *sorted(cuts), None]
    read = [reader.read(stream[start:end]) for start, end in zip(edges, edges[1:], strict=False)]

    assert [message for some, _ in read for message in some] == expected
    assert [other for _, some in read for other in some] == [(packets.PINGRESP, b"")] * len(published)


@pytest.mark.parametrize("stream", [b"\x30\xff\xff\xff\xff\x01", b"\x32\x03\x00\x05a", b"\x30\x00"])
def test_a_broken_packet_is_refused(stream):
    with pytest.raises(ValueError, match="length|too early"):
        PacketReader(True).read(stream)
