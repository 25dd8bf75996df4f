"""The MQTT packets that a client sends and gets, in versions 3.1.1 and 5.

paho costs over twenty times as much for each message, since it reads and answers them one by one. A test holds
the two equal.
"""

import struct
from dataclasses import dataclass

# A packet's first byte
CONNACK, PUBLISH, PUBACK, PUBREC, PUBREL, PUBCOMP = 0x20, 0x30, 0x40, 0x50, 0x62, 0x70
SUBACK, UNSUBACK, PINGRESP, DISCONNECT = 0x90, 0xB0, 0xD0, 0xE0
_CONNECT, _SUBSCRIBE, _UNSUBSCRIBE = 0x10, 0x82, 0xA2
PING, GOODBYE = b"\xc0\0", b"\xe0\0"
MAX_NUMBER = 65_535  # packet numbers run from 1 to this

KEEPALIVE_SECONDS = 10
SESSION_SECONDS = 30 * 24 * 3600
# Messages that may await their acknowledgement. MQTT 3.1.1 cannot ask, and mosquitto then allows 20.
MAX_IN_FLIGHT = 2000

_SESSION_EXPIRY, _RECEIVE_MAXIMUM = 0x11, 0x21
_NO_PROPERTIES = b"\0"
_numbered = struct.Struct(">BBH").pack


@dataclass(slots=True)
class Received:
    topic: str
    payload: bytes
    is_retained: bool = False  # sent because of a subscription, not because it was just published
    qos: int = 0
    number: int = 0  # of its packet; none with QoS 0
    is_resent: bool = False  # the DUP flag: the broker may have sent it before
    connection: int = 0  # which of the broker's it came on


def connect(is_v5: bool, client_id: str, username: str, password: str, keeps_session: bool = True) -> bytes:
    flags = (0x80 if username else 0) | (0x40 if password else 0) | (0 if keeps_session else 0x02)
    head = _text("MQTT") + struct.pack(">BBH", 5 if is_v5 else 4, flags, KEEPALIVE_SECONDS)
    if is_v5:
        terms = struct.pack(
            ">BIBH", _SESSION_EXPIRY, SESSION_SECONDS * keeps_session, _RECEIVE_MAXIMUM, MAX_IN_FLIGHT
        )
        head += _sized(terms)
    login = b"".join(_text(part) for part in (username, password) if part)
    return bytes([_CONNECT]) + _sized(head + _text(client_id) + login)


def subscribe(is_v5: bool, number: int, mqtt_filter: str) -> bytes:
    """With QoS 1."""
    head = number.to_bytes(2) + _NO_PROPERTIES * is_v5
    return bytes([_SUBSCRIBE]) + _sized(head + _text(mqtt_filter) + b"\1")


def unsubscribe(is_v5: bool, number: int, mqtt_filter: str) -> bytes:
    head = number.to_bytes(2) + _NO_PROPERTIES * is_v5
    return bytes([_UNSUBSCRIBE]) + _sized(head + _text(mqtt_filter))


def publish(is_v5: bool, number: int, topic: str, payload: bytes) -> bytes:
    """With QoS 1, and not retained."""
    return bytes([PUBLISH | 1 << 1]) + _sized(
        _text(topic) + number.to_bytes(2) + _NO_PROPERTIES * is_v5 + payload
    )


def acknowledgements(messages: list[Received]) -> bytes:
    # QoS 2 comes only in a session that another client began with the same ID.
    return b"".join([_numbered(PUBACK if m.qos == 1 else PUBREC, 2, m.number) for m in messages if m.qos])


class PacketReader:
    """Cuts a stream into packets, wherever its pieces end. Raises ValueError for what is not MQTT."""

    def __init__(self, is_v5: bool, connection: int = 0) -> None:
        self._is_v5, self._connection = is_v5, connection
        self._rest = bytearray()
        self._needed = 0  # for the packet that `_rest` begins, so that a large one is copied only once

    def read(self, piece: bytes) -> tuple[list[Received], list[tuple[int, bytes]]]:
        """The messages, and the first byte and the body of each other packet."""
        messages: list[Received] = []
        others: list[tuple[int, bytes]] = []
        self._rest += piece
        if len(self._rest) < self._needed:
            return messages, others
        data, at, self._needed = bytes(self._rest), 0, 0
        while at < len(data):
            try:
                length, start = _length(data, at + 1)
            except IndexError:
                break
            if (end := start + length) > len(data):
                self._needed = end - at
                break
            if data[at] & 0xF0 == PUBLISH:
                messages.append(self._message(data[at], data, start, end))
            else:
                others.append((data[at], data[start:end]))
            at = end
        del self._rest[:at]
        return messages, others

    def _message(self, flags: int, data: bytes, start: int, end: int) -> Received:
        qos, number = flags >> 1 & 3, 0
        try:
            at = start + 2 + (data[start] << 8 | data[start + 1])
            topic = data[start + 2 : at].decode(errors="replace")
            if qos:
                number, at = data[at] << 8 | data[at + 1], at + 2
            if self._is_v5:
                at = sum(_length(data, at))  # past the properties, which nothing here uses
        except IndexError:
            at = end + 1
        if at > end:
            raise ValueError("a message ends too early")
        return Received(topic, data[at:end], flags & 1 > 0, qos, number, flags & 8 > 0, self._connection)


def _length(data: bytes, at: int) -> tuple[int, int]:
    """A length in MQTT's seven bits a byte, and the place after it."""
    if (length := data[at]) < 128:
        return length, at + 1
    length &= 127
    for place in (1, 2, 3):
        length |= (data[at + place] & 127) << 7 * place
        if data[at + place] < 128:
            return length, at + place + 1
    raise ValueError("a length has over four bytes")


def _sized(body: bytes) -> bytes:
    length, digits = len(body), bytearray()
    while length > 127:
        digits.append(length & 127 | 128)
        length >>= 7
    return bytes([*digits, length]) + body


def _text(text: str) -> bytes:
    encoded = text.encode()
    return len(encoded).to_bytes(2) + encoded
