"""MAVLink from a UDP port, a TCP server or a serial port. Nothing is ever written to it."""

import re
import socket
from collections.abc import Iterator
from contextlib import suppress
from time import monotonic, time_ns
from typing import Any

import serial
from pymavlink.dialects.v20 import all as dialect

from telemetry.files.logs import mavlink
from telemetry.files.logs.log import Message
from workbench.bridge.notices import Notices
from workbench.bridge.selection import Selection
from workbench.bridge.source import QUIET_SECONDS, TICK, Source

HEARTBEAT_WAIT = 3.0  # seconds
MAX_HELD = 20_000  # packets, in that time
MAX_PEERS = 64
UDP_BUFFER = 4 * 2**20  # bytes; the system may grant less
NOISE = "of noise, or of packets with a wrong checksum or of a type that pymavlink lacks."
_START = re.compile(mavlink.PACKET_START, re.DOTALL)
_HEADER = 10  # bytes, at most. No packet is shorter than 9.

Chunk = tuple[Any, bytes]  # who sent it, and its bytes, which are empty after a tick with none


class Packets:
    """Finds the packets in a stream of bytes. pymavlink's own parser loses good ones after each damaged one."""

    def __init__(self) -> None:
        self._rest = b""
        self._is_in_step = False  # the rest begins where a good packet stopped

    def take(self, data: bytes) -> tuple[list[Any], int]:
        """The messages that are now whole, and the number of bytes that belong to none."""
        content, messages = self._rest + data, []
        size, noise = len(content), 0
        at = done = 0
        unfinished = None
        while found := _START.search(content, at):
            address, stop = mavlink.packet_at(content, start := found.start())
            at = start + 1
            if stop > size:
                if start + _HEADER > size or mavlink.type_number(address) in dialect.mavlink_map:
                    unfinished = start if unfinished is None else unfinished
                    # Noise can look like a start, and must not hold up the packets behind it.
                    if start == done and self._is_in_step:
                        break
            elif mavlink.type_number(address) in dialect.mavlink_map and (
                message := mavlink.decoded(content[start:stop])
            ):
                messages.append(message)
                noise += start - done
                at, done, unfinished, self._is_in_step = stop, stop, None, True
        keep = max(done, size - _HEADER) if unfinished is None else unfinished
        self._rest, self._is_in_step = content[keep:], self._is_in_step and keep == done
        return messages, noise + keep - done


class Mavlink:
    def __init__(self, source: Source, selection: Selection, notices: Notices) -> None:
        self._source, self._selection, self._notices = source, selection, notices
        self._vehicle: mavlink.Sender | None = None
        self._likely: mavlink.Sender | None = None  # while no heartbeat has shown it
        self._held: list[tuple[int, Any]] = []
        self._held_until: float | None = None

    def listen(self) -> Iterator[list[Message]]:
        """At least once a tick, from when it is connected. Raises OSError when the link fails."""
        peers: dict[Any, Packets] = {}
        for peer, data in {"udp": _udp, "tcp": _tcp, "serial": _serial}[self._source.kind](self._source):
            if data:
                if peer not in peers:
                    if len(peers) >= MAX_PEERS:
                        peers.clear()
                    peers[peer] = Packets()
                now, (messages, noise) = time_ns(), peers[peer].take(data)
                if noise:
                    self._notices.dropped(noise, NOISE, "byte")
                self._held += [(now, message) for message in messages]
                if not self._vehicle:
                    self._find_vehicle(messages)
            yield [] if self._awaits_heartbeat() else self.rest()

    def rest(self) -> list[Message]:
        """Those that are held, with their topics."""
        held, self._held, chosen = self._held, [], []
        for moment, message in held:
            topic = mavlink.topic_of(message.get_type(), _sender(message), self._vehicle or self._likely)
            if self._selection.fields(topic) is not None:
                chosen.append((moment, topic, mavlink.payload_of(message)))
        return chosen

    def _find_vehicle(self, messages: list[Any]) -> None:
        for message in messages:
            system, component = sender = _sender(message)
            if self._source.system not in (None, system):
                continue
            if mavlink.is_from_vehicle(message):
                self._vehicle = sender
                self._notices.say(f"The vehicle is system {system}, component {component}.")
                return
            if component == mavlink.AUTOPILOT_COMPONENT and not self._likely:
                self._likely, self._held_until = sender, None

    def _awaits_heartbeat(self) -> bool:
        """A topic depends on who the vehicle is, so the first packets wait for its heartbeat."""
        if self._vehicle or not self._held:
            return False
        self._held_until = self._held_until or monotonic() + HEARTBEAT_WAIT
        return monotonic() < self._held_until and len(self._held) < MAX_HELD


def _sender(message: Any) -> mavlink.Sender:
    return message.get_srcSystem(), message.get_srcComponent()


def _udp(source: Source) -> Iterator[Chunk]:
    family, kind, _, _, address = socket.getaddrinfo(source.place, source.port, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, kind) as link:
        with suppress(OSError):
            link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, UDP_BUFFER)
        link.bind(address)
        link.settimeout(TICK)
        while True:
            try:
                data, peer = link.recvfrom(2**16)
            except TimeoutError:
                data, peer = b"", None
            yield peer, data


def _tcp(source: Source) -> Iterator[Chunk]:
    with socket.create_connection((source.place, source.port), timeout=5) as link:
        link.settimeout(TICK)
        heard = monotonic()
        while monotonic() - heard < QUIET_SECONDS:  # a side that only listens is not told of a dead link
            try:
                if not (data := link.recv(2**16)):
                    raise ConnectionError("it closed the connection")
                heard = monotonic()
            except TimeoutError:
                data = b""
            yield None, data
    raise ConnectionError(f"it sent nothing for {QUIET_SECONDS:g} s")


def _serial(source: Source) -> Iterator[Chunk]:
    try:
        port = serial.Serial(source.place, source.baud, timeout=TICK, exclusive=True)
    except (ValueError, OverflowError) as failure:  # a rate that the port lacks
        raise OSError(str(failure)) from None
    with port:
        while True:
            yield None, port.read(port.in_waiting or 1)
