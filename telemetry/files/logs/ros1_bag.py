"""ROS 1 bags. rosbags' own reader needs the index, and holds an entry for each message, so records are walked here."""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import BinaryIO

from rosbags.rosbag1.reader import Header, ReaderError, RecordType, read_uint32

from infrastructure.times import SECOND
from telemetry.files.logs.bags import MAX_CHUNK_SIZE, Bag, unpacked
from telemetry.files.logs.log import CUT_OFF, DAMAGED
from telemetry.files.logs.ros import ros_decoder, ros_type

FIRST_RECORD = len(b"#ROSBAG V2.0\n")
_LENGTH = struct.Struct("<I").unpack_from
_TIME = struct.Struct("<II").unpack_from


class Ros1Bag(Bag):
    def open(self) -> None:
        self.known: set[int] = set()
        self.chunks: list[int] | None = None  # where those are that hold wanted messages, if the index says
        with self.file.path.open("rb") as content:
            content.seek(FIRST_RECORD)
            header = Header.read(content, RecordType.BAGHEADER)
            if header.get("encryptor"):
                raise self.file.error("This bag is encrypted. Decrypt it with `rosbag decrypt`.")
            with suppress(ReaderError, ValueError, OSError, OverflowError, struct.error):
                self._read_index(content, header)
        if self.chunks is None:
            self.note(CUT_OFF)
            self.read_through()

    def _read_index(self, content: BinaryIO, bag: Header) -> None:
        if not content.seek(bag.get_uint64("index_pos")):
            return
        chunks, times = [], []
        for _ in range(bag.get_uint32("conn_count")):
            self._add_connection(Header.read(content, RecordType.CONNECTION), content)
        for _ in range(bag.get_uint32("chunk_count")):
            chunk = Header.read(content, RecordType.CHUNK_INFO)
            counts: dict[int, int] = dict(
                struct.iter_unpack("<II", content.read(min(read_uint32(content), 2**20)))
            )
            if len(counts) != chunk.get_uint32("count"):
                return
            times += [chunk.get_time("start_time"), chunk.get_time("end_time")] if counts else []
            chunks += [] if counts.keys().isdisjoint(self.channels) else [chunk.get_uint64("chunk_pos")]
        self.chunks, self.start, self.end = chunks, min(times, default=0), max(times, default=0)

    def _add_connection(self, header: Header, content: BinaryIO) -> None:
        details, number = Header.read(content), header.get_uint32("conn")
        if number not in self.known:
            self.known.add(number)
            name = ros_type(details.get_string("type"))
            decoder_for = partial(ros_decoder, name, details.get_string("message_definition"), "ros1msg")
            self.add_channel(number, header.get_string("topic"), name, decoder_for)

    def records(self) -> Iterator[tuple[int, int, bytes]]:
        with self.file.path.open("rb") as content:
            if self.chunks is None:
                content.seek(FIRST_RECORD)
                while content.tell() < self.file.size:
                    yield from self._next_record(content)
            for position in self.chunks or ():
                content.seek(position)
                yield from self._next_record(content)

    def _next_record(self, content: BinaryIO) -> Iterator[tuple[int, int, bytes]]:
        """The chunk that was being written has no size yet, so its messages follow it as records of their own."""
        start = self.file.position = content.tell()
        try:
            header, size = Header.read(content), read_uint32(content)
        except ReaderError:
            if self.chunks is not None:
                raise
            content.seek(0, io.SEEK_END)
            return
        if header.get_uint8("op") == RecordType.CHUNK:
            self.file.on_progress()
            data = content.read(min(size, MAX_CHUNK_SIZE))
            yield from self._in_chunk(
                unpacked(header.get_string("compression"), data, header.get_uint32("size"))
            )
        else:
            size += content.tell() - content.seek(start)
            yield from self._in_chunk(content.read(min(size, MAX_CHUNK_SIZE)))

    def _in_chunk(self, chunk: bytes) -> Iterator[tuple[int, int, bytes]]:
        channels, at, size = self.channels, 0, len(chunk)
        while at + 4 <= size and (end_of_header := at + 4 + _LENGTH(chunk, at)[0]) + 4 <= size:
            stop = end_of_header + 4 + _LENGTH(chunk, end_of_header)[0]
            if stop > size:
                break
            if chunk.find(b"\x04\0\0\0op=\x02", at, end_of_header) >= 0:
                (number,) = _LENGTH(chunk, chunk.index(b"\t\0\0\0conn=", at, end_of_header) + 9)
                if number in channels or self.chunks is None:
                    seconds, nanoseconds = _TIME(chunk, chunk.index(b"\r\0\0\0time=", at, end_of_header) + 9)
                    time = seconds * SECOND + nanoseconds
                    self.extend_span(time)
                    if number in channels:
                        yield number, time, chunk[end_of_header + 4 : stop]
            elif self.chunks is None and chunk.find(b"\x04\0\0\0op=\x07", at, end_of_header) >= 0:
                record = io.BytesIO(chunk[at:stop])
                self._add_connection(Header.read(record), record)
            at = stop
        if at < size and self.chunks is not None:
            self.note(DAMAGED)
