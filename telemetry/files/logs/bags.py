"""What ROS 1 bags, db3 and MCAP share: channels of encoded messages, in chunks that may be compressed."""

import bz2
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import zstandard

from infrastructure.errors import InputError
from infrastructure.times import NEVER
from telemetry.files.logs.log import Log, Message, cause_of
from telemetry.messages import Payload

MAX_CHUNK_SIZE = 2**29  # bytes, unpacked
_ZSTD = b"\x28\xb5\x2f\xfd"

Decoder = Callable[[bytes], Payload]


class Bag(Log):
    """A format gives `open`, which adds the channels, and `records`."""

    def __init__(self, *given: Any) -> None:
        self.channels: dict[int, tuple[str, Decoder]] = {}  # those to decode
        super().__init__(*given)

    def records(self) -> Iterator[tuple[int, int, bytes]]:
        """The channel, the time and the content of each message of `channels`."""
        raise NotImplementedError

    def read_through(self) -> None:
        """With no index, this finds the channels and the span."""
        self.start = NEVER
        try:
            deque(self.records(), 0)
        except (InputError, ModuleNotFoundError):
            raise
        except Exception:  # the reading will meet it again, and say so
            if not self.types:
                raise
        self.start = min(self.start, self.end)

    def extend_span(self, time: int) -> None:
        self.start, self.end = min(self.start, time), max(self.end, time)

    def add_channel(
        self, number: int, name: str, type_name: str, decoder_for: Callable[[frozenset[str]], Decoder | None]
    ) -> None:
        if not (topic := self.declare(name, type_name)):
            return
        try:
            decode, lack = decoder_for(self.topics[topic]), "has no definition in the log"
        except ModuleNotFoundError:
            raise
        except Exception as fault:  # of whichever library parses the definition
            decode, lack = None, f"cannot be decoded ({cause_of(fault)})"
        if decode:
            self.channels[number] = topic, decode
            return
        self.note(f"Left out {topic}: its type {type_name} {lack}.")
        if all(topic != other for other, _ in self.channels.values()):
            del self.topics[topic]

    def messages(self) -> Iterator[Message]:
        channels = self.channels
        for number, time, data in self.records():
            topic, decode = channels[number]
            try:
                payload = decode(data)
            except Exception:  # of whichever library decodes it
                self.unreadable[topic] += 1
            else:
                yield time, topic, payload


def unpacked(compression: str, data: bytes, size: int) -> bytes:
    """Of a chunk that is cut off, as much as there is."""
    if size > MAX_CHUNK_SIZE:
        raise ValueError(f"a chunk has more than {MAX_CHUNK_SIZE >> 20} MB")
    if compression in ("", "none"):
        return data
    if compression == "zstd":
        return zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read(size)
    if compression == "bz2":
        return bz2.BZ2Decompressor().decompress(data, size)
    if compression == "lz4":
        from lz4.frame import LZ4FrameDecompressor

        return LZ4FrameDecompressor().decompress(data, size)
    raise ValueError(f"the compression {compression!r} is unknown")


def ros2_decoder(type_name: str, definition: str, encoding: str, fields: frozenset[str]) -> Decoder | None:
    """rosbag2 may compress each message by itself."""
    from telemetry.files.logs.ros import ros_decoder

    if not (decode := ros_decoder(type_name, definition, encoding, fields)):
        return None
    return lambda data: decode(
        unpacked("zstd", data, zstandard.frame_content_size(data)) if data.startswith(_ZSTD) else data
    )
