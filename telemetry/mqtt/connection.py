"""One connection to a broker, on paho's client. One thread drives it, and nothing is acknowledged unasked."""

import select
import socket
import ssl
import time
from collections.abc import Callable, Iterable
from typing import Any

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties, VariableByteIntegers
from paho.mqtt.reasoncodes import ReasonCode

from telemetry.mqtt.access import CONNECT_SECONDS, Access

KEEPALIVE_SECONDS = 10
# Until a dead connection is noticed, its devices look silent. paho would take twice the keep-alive, which an
# MQTT 5 broker may lengthen or switch off.
PING_AFTER_SECONDS = 1.0  # of quiet
PATIENCE_SECONDS = 3.0  # for the answer
SESSION_SECONDS = 30 * 24 * 3600
# Messages that may await their acknowledgement. MQTT 3.1.1 cannot ask, and mosquitto then allows 20.
IN_FLIGHT = 2000

_QOS_BITS = 0b110
_STOPPED = "stopped answering."
_LOGIN = "Check the username and the password."
_TRY_OLDER = "If it does not speak MQTT 5, set the protocol to 3.1.1."
_ADVICE = {
    "Not authorized": _LOGIN,
    "Bad user name or password": _LOGIN,
    "Unsupported protocol version": "Choose the other protocol.",
    "Client identifier not valid": "Set a client ID that it allows.",
    "Session taken over": "Another client uses the same client ID.",
}


# A packet's number and its QoS. That is 2 only in a session that another client began with the same ID.
Receipt = tuple[int, int]


class BrokerError(Exception):
    """Says why there is no connection, in words for the user."""


class _Client(paho.Client):
    access: Access

    def _create_socket_connection(self) -> socket.socket:
        """paho has no public way to vet an address before it connects."""
        connected = self.access.open_socket()
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        return connected

    def _handle_publish(self) -> MQTTErrorCode:
        """Cuts out the properties, which nothing here uses. paho hangs up on some that brokers pass on, such
        as a text with U+FEFF, and that message would then come first on every new connection."""
        if self.protocol == paho.MQTTv5:
            packet, has_number = self._in_packet["packet"], self._in_packet["command"] & _QOS_BITS
            start = 2 + int.from_bytes(packet[:2]) + (2 if has_number else 0)
            packet[start : start + sum(VariableByteIntegers.decode(packet[start : start + 4]))] = b"\0"
        return super()._handle_publish()

    def ping(self) -> MQTTErrorCode:
        return self._send_simple_command(paho.PINGREQ)


class Connection:
    def __init__(self, access: Access, on_message: Callable[[paho.MQTTMessage], None]) -> None:
        self.is_accepted = False
        self.session_was_kept = False
        self.refused: dict[str, str] = {}
        self.grants_only_qos_0 = False
        self.is_overdue = False  # the broker has not answered a ping in time, though it may yet
        self._heard_at = 0.0
        self._pinged_at: float | None = None
        self._patience = PATIENCE_SECONDS
        self._access = access
        self._failure = ""
        self._awaited: dict[int | None, str] = {}  # by packet number: the filter, or "" for an unsubscription
        self._is_v5 = access.protocol == "5"
        self._client = _Client(
            CallbackAPIVersion.VERSION2,
            access.client_id,
            clean_session=None if self._is_v5 else False,
            protocol=paho.MQTTv5 if self._is_v5 else paho.MQTTv311,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        self._client.access = access
        self._client.connect_timeout = CONNECT_SECONDS
        self._client.on_connect = self._connected
        self._client.on_disconnect = self._disconnected
        self._client.on_subscribe = self._client.on_unsubscribe = self._answered
        self._client.on_message = lambda client, data, message: on_message(message)

    @property
    def is_settled(self) -> bool:
        """The broker has answered every subscription and unsubscription."""
        return not self._awaited

    def open(self) -> None:
        """Returns once the broker has accepted. Raises BrokerError or InputError."""
        access, client = self._access, self._client
        if access.username:
            client.username_pw_set(access.expanded("username"), access.expanded("password") or None)
        if access.address.tls:
            client.tls_set_context(access.tls_context())
        try:
            client.connect(
                access.address.host, access.address.port, KEEPALIVE_SECONDS, **self._session_terms()
            )
        except OSError as error:
            raise BrokerError(f"Cannot connect to {access.address}: {_cause(error)}") from None
        deadline = time.monotonic() + CONNECT_SECONDS
        while not self.is_accepted:
            if time.monotonic() > deadline:
                raise BrokerError(f"{access.address} gave no MQTT answer. Check the port.")
            self.read(0.2)

    def subscribe(self, mqtt_filter: str) -> None:
        self._awaited[self._client.subscribe(mqtt_filter, qos=1)[1]] = mqtt_filter

    def unsubscribe(self, mqtt_filter: str) -> None:
        self.refused.pop(mqtt_filter, None)
        self._awaited[self._client.unsubscribe(mqtt_filter)[1]] = ""

    def read(self, wait: float) -> bool:
        """Takes in one packet, or a part of one. Returns false if nothing came within `wait` seconds."""
        stream: Any = self._client.socket()
        if stream is None or stream.fileno() < 0:
            raise self._lost()
        if (self._access.address.tls and stream.pending()) or select.select([stream], [], [], wait)[0]:
            self._note_heard()
            self._check(self._client.loop_read())
            return True
        if self.is_accepted:
            self._note_quiet()
        return False

    def keep_alive(self) -> None:
        self._check(self._client.loop_write())
        self._check(self._client.loop_misc())

    def acknowledge(self, receipts: Iterable[Receipt]) -> None:
        for number, qos in receipts:
            self._check(self._client.ack(number, qos))

    def close(self) -> None:
        """The broker keeps the session."""
        self._client.disconnect()
        if stream := self._client.socket():
            stream.close()

    def _note_heard(self) -> None:
        self._heard_at = time.monotonic()
        if self._pinged_at is not None:
            # Or a slow link would be in an outage all the time, and no silence would ever count.
            self._patience = max(self._patience, 2 * (self._heard_at - self._pinged_at))
            self._pinged_at, self.is_overdue = None, False

    def _note_quiet(self) -> None:
        now = time.monotonic()
        if self._pinged_at is not None:
            self.is_overdue = now - self._pinged_at > self._patience
            if now - self._pinged_at > KEEPALIVE_SECONDS:
                self._failure = _STOPPED
                raise self._lost()
        elif now - self._heard_at > PING_AFTER_SECONDS:
            self._pinged_at = now
            self._check(self._client.ping())

    def _session_terms(self) -> dict[str, Any]:
        if not self._is_v5:
            return {}
        properties = Properties(PacketTypes.CONNECT)
        properties.SessionExpiryInterval = SESSION_SECONDS
        properties.ReceiveMaximum = IN_FLIGHT
        return {"clean_start": False, "properties": properties}

    def _check(self, outcome: MQTTErrorCode) -> None:
        if outcome or self._failure:
            raise self._lost()

    def _lost(self) -> BrokerError:
        address = self._access.address
        if self._failure:
            return BrokerError(f"{address} {self._failure}".strip())
        if self.is_accepted:
            return BrokerError(
                f"{address} closed the connection. If this repeats, another client may have the same client ID."
            )
        advice = "It may want a client certificate." if address.tls else "If it uses TLS, write mqtts://."
        advice += f" {_TRY_OLDER}" if self._is_v5 else ""
        return BrokerError(f"{address} ended the connection with no MQTT answer. Check the port. {advice}")

    def _connected(
        self, client: Any, data: Any, flags: paho.ConnectFlags, reason: ReasonCode, *_: Any
    ) -> None:
        self.is_accepted, self.session_was_kept = not reason.is_failure, flags.session_present
        if reason.is_failure:
            self._failure = f"refused the connection: {reason}. {_ADVICE.get(str(reason), '')}"

    def _disconnected(
        self, client: Any, data: Any, flags: paho.DisconnectFlags, reason: ReasonCode, *_: Any
    ) -> None:
        if flags.is_disconnect_packet_from_server:
            self._failure = f"ended the connection: {reason}. {_ADVICE.get(str(reason), '')}"
        elif str(reason) == "Keep alive timeout":
            self._failure = _STOPPED

    def _answered(self, client: Any, data: Any, number: int, reasons: list[ReasonCode], *_: Any) -> None:
        if mqtt_filter := self._awaited.pop(number, ""):
            self.refused.pop(mqtt_filter, None)
            self.grants_only_qos_0 |= reasons[0].value == 0
            if reasons[0].is_failure:
                self.refused[mqtt_filter] = str(reasons[0])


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
