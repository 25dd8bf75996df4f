"""One connection to a broker. One thread drives it, and nothing is acknowledged unasked."""

import select
import socket
import ssl
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress

from paho.mqtt.reasoncodes import ReasonCode

from gateways.mqtt import packets
from gateways.mqtt.access import CONNECT_SECONDS, Access
from gateways.mqtt.packets import MAX_NUMBER, PacketReader, Received

PATIENCE_SECONDS = 3.0  # for the answer to a ping, before it is an outage
GIVE_UP_SECONDS = 10.0
READ_BYTES = 2**18

_FIRST_FAILURE = 0x80  # of the reason codes
_AS_IN_VERSION_5 = {1: 0x84, 2: 0x85, 3: 0x88, 4: 0x86, 5: 0x87}  # 3.1.1's reasons to refuse a connection
_LOGIN = "Check the username and the password."
_TRY_OLDER = "If it does not speak MQTT 5, set the protocol to 3.1.1."
_ADVICE = {
    "Not authorized": _LOGIN,
    "Bad user name or password": _LOGIN,
    "Unsupported protocol version": "Choose the other protocol.",
    "Client identifier not valid": "Set a client ID that it allows.",
    "Session taken over": "Another client uses the same client ID.",
    "Shared subscription not supported": "Set connections to 1.",
}


class BrokerError(Exception):
    """Says why there is no connection, in words for the user."""


class Connection:
    def __init__(self, access: Access, index: int = 0) -> None:
        self.index = index  # among the broker's connections
        self.is_accepted = False
        self.session_was_kept = False
        self.peer = ""  # the IP address and port
        self.refused: dict[str, str] = {}
        self.grants_only_qos_0 = False
        self.is_overdue = False  # the broker has not answered a ping in time, though it may yet
        self.pings_answered = 0
        self._access = access
        self._is_v5 = access.protocol == "5"
        self._socket: socket.socket | None = None
        self._reader = PacketReader(self._is_v5, index)
        self._unread: list[Received] = []
        self._failure: BrokerError | None = None
        self._heard_at = 0.0
        self._pinged_at: deque[float] = deque()  # those that are not answered yet
        self._patience = PATIENCE_SECONDS
        self._number = 0
        self._awaited: dict[
            int, str
        ] = {}  # by packet number: the filter or topic, or "" if the answer is of no use

    @property
    def is_settled(self) -> bool:
        """The broker has answered every subscription and unsubscription."""
        return not self._awaited

    def fileno(self) -> int:
        assert self._socket
        return self._socket.fileno()

    def open(self, keeps_session: bool = True) -> None:
        """Returns once the broker has accepted. Raises BrokerError or InputError."""
        access = self._access
        login = access.expanded("username"), access.expanded("password")
        context = access.tls_context() if access.address.tls else None
        try:
            self._socket = access.open_socket()
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            self.peer = "{} {}".format(*self._socket.getpeername())
            if context:
                self._socket = context.wrap_socket(self._socket, server_hostname=access.address.host)
        except OSError as error:
            raise BrokerError(f"Cannot connect to {access.address}: {_cause(error)}") from None
        self._send(packets.connect(self._is_v5, access.client_id_of(self.index), *login, keeps_session))
        deadline = time.monotonic() + CONNECT_SECONDS
        while not self.is_accepted:
            if self._failure:
                raise self._failure
            if not wait_for_any([self], deadline - time.monotonic()):
                raise BrokerError(f"{access.address} gave no MQTT answer. Check the port.")
            self._receive()

    def subscribe(self, mqtt_filter: str) -> None:
        self._send(packets.subscribe(self._is_v5, self._await(mqtt_filter), mqtt_filter))

    def unsubscribe(self, mqtt_filter: str) -> None:
        self.refused.pop(mqtt_filter, None)
        self._send(packets.unsubscribe(self._is_v5, self._await(""), mqtt_filter))

    def fetch_retained(self, mqtt_topic: str) -> None:
        """Has the broker send what it retains there, if it will."""
        ask = packets.subscribe(self._is_v5, self._await(""), mqtt_topic)
        self._send(ask + packets.unsubscribe(self._is_v5, self._await(""), mqtt_topic))

    def publish(self, topic: str, payload: bytes) -> str:
        """Waits for the broker's answer, and returns why it refused the message, if it did."""
        self._send(packets.publish(self._is_v5, self._await(topic), topic, payload))
        deadline = time.monotonic() + GIVE_UP_SECONDS
        while self._awaited:
            if self._failure:
                raise self._failure
            if time.monotonic() < deadline and wait_for_any([self], deadline - time.monotonic()):
                self._receive()
            else:
                self._fail("stopped answering.")
        return self.refused.pop(topic, "")

    def ping(self) -> None:
        self._pinged_at.append(time.monotonic())
        self._send(packets.PING)

    def read(self) -> list[Received]:
        """The messages that are waiting. Those that came before a failure are returned before it is raised."""
        if not self._failure:
            self._receive()
        messages, self._unread = self._unread, []
        if self._failure and not messages:
            raise self._failure
        return messages

    def acknowledge(self, messages: list[Received]) -> None:
        if answers := packets.acknowledgements(messages):
            self._send(answers)

    def close(self) -> None:
        """The broker keeps the session."""
        if self._socket:
            with suppress(OSError):
                self._socket.setblocking(False)
                self._socket.send(packets.GOODBYE)
            self._socket.close()

    def _await(self, mqtt_filter: str) -> int:
        self._number = self._number % MAX_NUMBER + 1
        self._awaited[self._number] = mqtt_filter
        return self._number

    def _send(self, data: bytes) -> None:
        """A failure is left for `read` to raise, after the broker's last words."""
        assert self._socket
        try:
            self._socket.settimeout(GIVE_UP_SECONDS)
            self._socket.sendall(data)
        except TimeoutError:
            self._fail("stopped answering.")
        except OSError:
            self._socket.setblocking(False)
            self._receive()
            self._fail()
        self._socket.setblocking(False)

    def _receive(self) -> None:
        assert self._socket
        pieces, size, has_ended = [], 0, False
        try:
            # More than a TLS record is asked for, so that none waits half read where `poll` does not see it.
            while size < READ_BYTES and (piece := self._socket.recv(READ_BYTES // 4)):
                pieces.append(piece)
                size += len(piece)
            has_ended = size < READ_BYTES
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            pass
        except OSError:
            has_ended = True
        self._time_the_quiet(was_heard=bool(pieces))
        if pieces:
            try:
                messages, others = self._reader.read(b"".join(pieces))
                self._unread += messages
                for kind, body in others:
                    self._take(kind, body)
            except (ValueError, IndexError):
                self._fail("sent something that is not MQTT." if self.is_accepted else "")
        if has_ended:
            self._fail()

    def _time_the_quiet(self, was_heard: bool) -> None:
        now = time.monotonic()
        quiet = now - max(self._heard_at, self._pinged_at[0]) if self._pinged_at else 0.0
        if was_heard:
            if self.is_overdue:  # or a slow link would be in an outage all the time
                self._patience = 2 * quiet
            self._heard_at, self.is_overdue = now, False
        elif quiet > GIVE_UP_SECONDS:
            self._fail("stopped answering.")
        else:
            self.is_overdue = quiet > self._patience

    def _take(self, kind: int, body: bytes) -> None:
        if kind == packets.CONNACK:
            self.is_accepted, self.session_was_kept = body[1] == 0, body[0] & 1 > 0
            if not self.is_accepted:
                self._fail(
                    f"refused the connection: {_advised(kind, _AS_IN_VERSION_5.get(body[1], body[1]))}"
                )
        elif not self.is_accepted:
            raise ValueError("the first packet must answer the connection")
        elif kind == packets.PINGRESP and self._pinged_at:
            self._pinged_at.popleft()
            self.pings_answered += 1
        elif kind in (packets.SUBACK, packets.UNSUBACK):
            if mqtt_filter := self._awaited.pop(int.from_bytes(body[:2]), ""):
                self.refused.pop(mqtt_filter, None)
                self.grants_only_qos_0 |= body[-1] == 0
                if body[-1] >= _FIRST_FAILURE:
                    self.refused[mqtt_filter] = _reason(kind, body[-1])
        elif kind == packets.PUBACK:
            topic = self._awaited.pop(int.from_bytes(body[:2]), "")
            if body[2:] and body[2] >= _FIRST_FAILURE:
                self.refused[topic] = _reason(kind, body[2])
        elif kind == packets.PUBREL and not self._failure:
            self._send(bytes([packets.PUBCOMP, 2]) + body[:2])
        elif kind == packets.DISCONNECT:
            self._fail(f"ended the connection: {_advised(kind, body[0] if body else 0)}")

    def _fail(self, what: str = "") -> None:
        """The first failure stands."""
        address = self._access.address
        if not what and self.is_accepted:
            what = "closed the connection. If this repeats, another client may have the same client ID."
        elif not what:
            advice = "It may want a client certificate." if address.tls else "If it uses TLS, write mqtts://."
            advice += f" {_TRY_OLDER}" if self._is_v5 else ""
            what = f"ended the connection with no MQTT answer. Check the port. {advice}"
        self._failure = self._failure or BrokerError(f"{address} {what}")


def wait_for_any(connections: Iterable[Connection], seconds: float) -> bool:
    """Returns whether one of them has something to read."""
    waiting = select.poll()
    for connection in connections:
        waiting.register(connection, select.POLLIN)
    return bool(waiting.poll(max(seconds, 0) * 1000))


def _reason(kind: int, code: int) -> str:
    try:
        return str(ReasonCode(kind >> 4, identifier=code))
    except (KeyError, ValueError):
        return f"reason {code}"


def _advised(kind: int, code: int) -> str:
    reason = _reason(kind, code)
    return f"{reason}. {_ADVICE.get(reason, '')}".strip()


def _cause(error: OSError) -> str:
    match error:
        case ssl.SSLCertVerificationError():
            return (
                f"its certificate is not trusted ({error.verify_message.rstrip('.')}). "
                "Check the host name and the CA certificate."
            )
        case ssl.SSLError() | ConnectionResetError():
            return f"the handshake failed ({getattr(error, 'reason', None) or error.strerror}). Does this port use TLS?"
        case socket.gaierror():
            return f"the name cannot be found ({error.strerror}). Check the host."
        case TimeoutError():
            return f"no answer within {CONNECT_SECONDS:g} s. Check the host, the port and any firewall."
    return f"{error.strerror or error}. Is the broker running, and on this port?"
