"""A ground station's tlog: MAVLink packets, each after the time at which it was received."""

import re
from collections import deque
from collections.abc import Iterator

from pymavlink.dialects.v20 import all as dialect

from infrastructure.times import MICROSECOND
from telemetry.files.logs import mavlink
from telemetry.files.logs.log import CUT_OFF, DAMAGED, Log, Message

STAMP = 8  # bytes: microseconds, big-endian
_RECORD = re.compile(rb"\x00[\x00-\x0e].{6}" + mavlink.PACKET_START, re.DOTALL)


class Tlog(Log):
    def open(self) -> None:
        self.content = self.mapped()
        seen: dict[bytes, tuple[str, mavlink.Sender]] = {}
        undefined, vehicle = set(), None
        last = deque[int](maxlen=3)
        for address, start, stop in self._packets():
            last.append(start)
            number = mavlink.type_number(address)
            if address in seen and (vehicle or number):
                continue
            if number not in dialect.mavlink_map:
                undefined.add(number)
            elif message := mavlink.decoded(self.content[start:stop]):
                self.start = self.start or self._time(start)
                seen[address] = message.get_type(), (address[0], address[1])
                vehicle = vehicle or (seen[address][1] if mavlink.is_from_vehicle(message) else None)
            elif self.wanted.all_topics:
                self.note("Left out packets with a wrong checksum.")
        autopilots = (sender for _, sender in seen.values() if sender[1] == mavlink.AUTOPILOT_COMPONENT)
        vehicle = vehicle or next(autopilots, None)
        # A stamp has no checksum, so one alone is not trusted.
        self.end = min(map(self._time, last), default=0)
        if undefined:
            numbers = ", ".join(map(str, sorted(undefined)[:20]))
            self.note(f"Left out the types of message that pymavlink has no definition for: {numbers}.")
        self.types = {f"/{kind.msgname}": kind.msgname for kind in dialect.mavlink_map.values() if seen}
        self.addresses = {
            address: topic
            for address, (name, sender) in seen.items()
            if (topic := self.declare(mavlink.topic_of(name, sender, vehicle), name))
        }

    def messages(self) -> Iterator[Message]:
        for address, start, stop in self._packets():
            if topic := self.addresses.get(address):
                self.file.position = stop
                if message := mavlink.decoded(self.content[start:stop]):
                    yield self._time(start), topic, mavlink.payload_of(message)
                else:
                    self.unreadable[topic] += 1

    def _packets(self) -> Iterator[tuple[bytes, int, int]]:
        """The bytes that hold each one's sender and type, and where it lies."""
        content, size = self.content, len(self.content)
        found = _RECORD.match(content)
        while found:
            address, stop = mavlink.packet_at(content, start := found.start() + STAMP)
            if stop <= size:
                yield address, start, stop
            if not (found := _RECORD.match(content, stop)) and stop != size:
                found = _RECORD.search(content, start)
                self.note(DAMAGED if found else CUT_OFF)

    def _time(self, start: int) -> int:
        return int.from_bytes(self.content[start - STAMP : start], "big") * MICROSECOND
