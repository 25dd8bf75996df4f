"""MCAP, with ROS, Protobuf or JSON messages. Only the chunks that hold wanted topics are unpacked."""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import IO, Any

import zstandard
from mcap.data_stream import ReadDataStream
from mcap.exceptions import EndOfFile
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from mcap.records import Channel, Chunk, Schema

from telemetry.files.logs.bags import MAX_CHUNK_SIZE, Bag, Decoder, ros2_decoder, unpacked
from telemetry.files.logs.log import CUT_OFF, DAMAGED, needed
from telemetry.messages import Payload
from telemetry.payloads import parse_json

MAGIC = b"\x89MCAP0\r\n"
_RECORD = struct.Struct("<BQ")  # its kind and its length
_MESSAGE = struct.Struct("<H4xQ8x")  # its channel and the time at which it was logged
_PLAIN = (int, float, str, bool)

Record = tuple[int, int, bytes]


class McapFile(Bag):
    def open(self) -> None:
        self.schemas: dict[int, Schema] = {}
        self.known: set[int] = set()
        self.chunks: list[int] | None = None  # where those are that hold wanted messages, if the summary says
        summary = None
        with self.file.path.open("rb") as content:
            content.seek(-len(MAGIC), io.SEEK_END)
            self.is_cut_off = content.read() != MAGIC
            content.seek(0)
            with suppress(Exception):  # the log is then read through, as one with no summary is
                summary = None if self.is_cut_off else SeekingReader(content).get_summary()
        if self.is_cut_off:
            self.note(CUT_OFF)
        if not summary or not summary.channels or not summary.chunk_indexes or self._lacks_schemas(summary):
            self.read_through()
            return
        self.schemas = summary.schemas
        counts = summary.statistics and summary.statistics.channel_message_counts
        for channel in summary.channels.values():
            if not counts or counts.get(channel.id):
                self._add(channel)
            else:
                self.types.setdefault(f"/{channel.topic.strip('/')}", "")
        self.start = min(
            (chunk.message_start_time for chunk in summary.chunk_indexes if chunk.message_end_time), default=0
        )
        self.end = max(chunk.message_end_time for chunk in summary.chunk_indexes)
        self.chunks = [
            chunk.chunk_start_offset
            for chunk in summary.chunk_indexes
            if not chunk.message_index_offsets
            or not self.channels.keys().isdisjoint(chunk.message_index_offsets)
        ]

    def _lacks_schemas(self, summary: Any) -> bool:
        return not {channel.schema_id for channel in summary.channels.values()} <= {0, *summary.schemas}

    def _add(self, channel: Channel) -> None:
        if channel.id not in self.known:
            self.known.add(channel.id)
            schema = self.schemas.get(channel.schema_id)
            decoder_for = partial(channel_decoder, encoding := channel.message_encoding, schema)
            self.add_channel(channel.id, channel.topic, channel_type(encoding, schema), decoder_for)

    def records(self) -> Iterator[Record]:
        with self.file.path.open("rb") as content:
            if self.chunks is None:
                content.seek(len(MAGIC))
                while content.tell() + _RECORD.size <= self.file.size:
                    yield from self._next_record(content)
            for position in self.chunks or ():
                content.seek(position)
                yield from self._next_record(content)

    def _next_record(self, content: IO[bytes]) -> Iterator[Record]:
        self.file.position = content.tell()
        kind, length = _RECORD.unpack(head := content.read(_RECORD.size))
        if length > self.file.size - content.tell() and not self.is_cut_off:
            self.note(DAMAGED)
        length = min(length, self.file.size - content.tell())
        if kind == Opcode.CHUNK:
            self.file.on_progress()
            yield from self._in_chunk(self._unpacked(content.read(min(length, MAX_CHUNK_SIZE))))
        elif kind in (Opcode.MESSAGE, Opcode.CHANNEL, Opcode.SCHEMA):
            yield from self._in_chunk(head + content.read(min(length, MAX_CHUNK_SIZE)))
        else:
            content.seek(self.file.size if kind in (0, Opcode.DATA_END) else content.tell() + length)

    def _unpacked(self, record: bytes) -> bytes:
        try:
            chunk = Chunk.read(_stream(record))
            data = unpacked(chunk.compression, chunk.data, chunk.uncompressed_size)
        except (EndOfFile, struct.error, ValueError, OverflowError, RuntimeError, zstandard.ZstdError):
            data = None
        if data is not None and (
            chunk.uncompressed_crc in (0, zlib.crc32(data))
            or (self.is_cut_off and len(data) < chunk.uncompressed_size)
        ):
            return data
        self.note(
            CUT_OFF if self.is_cut_off and self.file.position + len(record) + 9 >= self.file.size else DAMAGED
        )
        return b""

    def _in_chunk(self, chunk: bytes) -> Iterator[Record]:
        channels, at, size, is_indexed = self.channels, 0, len(chunk), self.chunks is not None
        record_at, message_at, message_kind = _RECORD.unpack_from, _MESSAGE.unpack_from, int(Opcode.MESSAGE)
        while (start := at + 9) <= size:
            kind, length = record_at(chunk, at)
            if (at := start + length) > size:
                return
            if kind == message_kind:
                number, time = message_at(chunk, start)
                if not is_indexed:
                    self.extend_span(time)
                if number in channels:
                    yield number, time, chunk[start + 22 : at]
            elif kind == Opcode.SCHEMA and not is_indexed:
                schema = Schema.read(_stream(chunk[start:at]))
                self.schemas[schema.id] = schema
            elif kind == Opcode.CHANNEL and not is_indexed:
                self._add(Channel.read(_stream(chunk[start:at])))


def _stream(record: bytes) -> ReadDataStream:
    return ReadDataStream(io.BytesIO(record))


def channel_type(encoding: str, schema: Schema | None) -> str:
    name = schema.name if schema else encoding
    return name.replace("/", "/msg/") if encoding == "ros1" and name.count("/") == 1 else name


def channel_decoder(encoding: str, schema: Schema | None, fields: frozenset[str]) -> Decoder | None:
    """None for a type with no definition. Foxglove's WebSocket protocol has the same channels."""
    if encoding == "json":
        return _json_payload
    if encoding in ("ros1", "cdr"):
        definition, language = (schema.data.decode(), schema.encoding) if schema else ("", "")
        return ros2_decoder(channel_type(encoding, schema), definition, language, fields)
    if encoding != "protobuf":
        raise ValueError(f"Tidegate reads ROS, Protobuf and JSON, and this is {encoding}")
    from mcap_protobuf.decoder import DecoderFactory

    if not (decode := DecoderFactory().decoder_for(encoding, schema)):
        return None
    names = needed(list(decode(b"").DESCRIPTOR.fields_by_name), fields)
    return lambda data: _protobuf_payload(decode(data), names)


def _json_payload(data: bytes) -> Payload:
    """A bare value is put where ROS's simple types have theirs."""
    value = parse_json(data)[0]
    return value if type(value) is dict else {"data": value}


def _protobuf_payload(message: Any, names: list[str] | None = None) -> Payload:
    """A field at its default is there, as 0 or "". One that can be unset, and is, is absent."""
    payload, fields = {}, message.DESCRIPTOR.fields_by_name
    for name in names or fields:
        field = fields[name]
        if field.has_presence and not message.HasField(name):
            continue
        value = getattr(message, name)
        if type(value) in _PLAIN:
            payload[name] = value
        elif field.has_presence or type(value) is bytes:
            payload[name] = _protobuf_value(value)
        elif hasattr(value, "items"):
            payload[name] = {str(key): _protobuf_value(item) for key, item in value.items()}
        else:
            payload[name] = list(map(_protobuf_value, value))
    return payload


def _protobuf_value(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    return list(value) if type(value) is bytes else _protobuf_payload(value)
