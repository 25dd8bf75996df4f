"""A ground station's tlog: MAVLink packets, each after the time at which it was received."""

import re
from collections import deque
from collections.abc import Iterator
from typing import Any

from pymavlink.dialects.v20 import all as dialect

from infrastructure.times import MICROSECOND
from telemetry.files.logs.log import CUT_OFF, DAMAGED, Log, Message
from telemetry.messages import Payload

STAMP = 8  # bytes: microseconds, big-endian
# A record, up to its sender and type: in MAVLink 2, or else in MAVLink 1.
_RECORD = re.compile(rb"\x00[\x00-\x0e].{6}(?:\xfd.[\x00\x01]\x00.|\xfe..)", re.DOTALL)

Sender = tuple[int, int]  # system, component

COMMANDS = ("COMMAND_LONG", "COMMAND_INT", "COMMAND_CANCEL", "COMMAND_ACK")
NO_AUTOPILOT = 8  # MAV_AUTOPILOT_INVALID


class Tlog(Log):
    def open(self) -> None:
        self.content = self.mapped()
        self.link = dialect.MAVLink(None)
        seen: dict[bytes, tuple[str, Sender]] = {}
        undefined, vehicle = set(), None
        last = deque[int](maxlen=3)
        for address, start, stop in self._packets():
            last.append(start)
            number = int.from_bytes(address[2:], "little")
            if address in seen and (vehicle or number):
                continue
            if number not in dialect.mavlink_map:
                undefined.add(number)
            elif message := self._decoded(start, stop):
                self.start = self.start or self._time(start)
                seen[address] = message.get_type(), (address[0], address[1])
                vehicle = vehicle or (seen[address][1] if _is_from_vehicle(message) else None)
            elif self.wanted.all_topics:
                self.note("Left out packets with a wrong checksum.")
        vehicle = vehicle or next((sender for _, sender in seen.values() if sender[1] == 1), None)
        # A stamp has no checksum, so one alone is not trusted.
        self.end = min(map(self._time, last), default=0)
        if undefined:
            numbers = ", ".join(map(str, sorted(undefined)[:20]))
            self.note(f"Left out the types of message that pymavlink has no definition for: {numbers}.")
        self.types = {f"/{kind.msgname}": kind.msgname for kind in dialect.mavlink_map.values() if seen}
        self.addresses = {
            address: topic
            for address, (name, sender) in seen.items()
            if (topic := self.declare(_topic(name, sender, vehicle), name))
        }

    def messages(self) -> Iterator[Message]:
        for address, start, stop in self._packets():
            if topic := self.addresses.get(address):
                self.file.position = stop
                if message := self._decoded(start, stop):
                    yield self._time(start), topic, _payload(message)
                else:
                    self.unreadable[topic] += 1

    def _packets(self) -> Iterator[tuple[bytes, int, int]]:
        """The bytes that hold each one's sender and type, and where it lies."""
        content, size = self.content, len(self.content)
        found = _RECORD.match(content)
        while found:
            start, after = found.start() + STAMP, found.end()
            if after - start == 5:  # MAVLink 2, which may be signed
                address, stop = content[after : after + 5], start + 12 + 13 * content[start + 2]
            else:
                address, stop = content[after : after + 3], start + 8
            stop += content[start + 1]
            if stop <= size:
                yield address, start, stop
            if not (found := _RECORD.match(content, stop)) and stop != size:
                found = _RECORD.search(content, start)
                self.note(DAMAGED if found else CUT_OFF)

    def _time(self, start: int) -> int:
        return int.from_bytes(self.content[start - STAMP : start], "big") * MICROSECOND

    def _decoded(self, start: int, stop: int) -> Any:
        try:
            return self.link.decode(bytearray(self.content[start:stop]))
        except dialect.MAVError:
            return None


def _is_from_vehicle(message: Any) -> bool:
    """Whether it is an autopilot's heartbeat. The first to send one is the vehicle."""
    return message.get_type() == "HEARTBEAT" and message.autopilot != NO_AUTOPILOT


def _topic(type_name: str, sender: Sender, vehicle: Sender | None) -> str:
    if sender == vehicle or type_name in COMMANDS:
        return f"/{type_name}"
    return f"/{sender[0]}_{sender[1]}/{type_name}"


def _payload(message: Any) -> Payload:
    """In MAVLink's own units. A command also says who sent it, since its topic does not."""
    payload = message.to_dict()
    if payload.pop("mavpackettype") in COMMANDS:
        payload |= {"source_system": message.get_srcSystem(), "source_component": message.get_srcComponent()}
    return payload
