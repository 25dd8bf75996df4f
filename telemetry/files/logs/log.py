"""What the readers of robots' logs share. A log is one device, and names its own topics."""

import mmap
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import islice

from infrastructure.errors import InputError
from infrastructure.times import NEVER
from telemetry.fields import path_steps
from telemetry.files.input_file import InputFile
from telemetry.files.options import ReadOptions, Target
from telemetry.files.rows import Rows
from telemetry.messages import Payload
from telemetry.topic_names import pulsar_name, topic_name

ROWS_PER_BLOCK = 500
CUT_OFF = "This log is cut off. It gives what it has."
DAMAGED = "Parts of this log are damaged, and were left out."
ALL_FIELDS: frozenset[str] = frozenset()
# The last word of their types' names.
_IMAGES_AND_CLOUDS = {
    *("Image", "RawImage", "CompressedImage", "CompressedVideo", "DisparityImage", "FFMPEGPacket"),
    *("PointCloud", "PointCloud2", "CompressedPointCloud", "CompressedPointCloud2", "VelodyneScan"),
}

Message = tuple[int, str, Payload]  # time, topic, payload
Source = Callable[[], Iterator[Rows]]


@dataclass(frozen=True, slots=True)
class Wanted:
    """The topics to decode."""

    targets: Mapping[str, Target] = field(default_factory=dict)  # by name, or by Pulsar's spelling
    all_topics: bool = False  # whole, but for images and point clouds that no rule reads
    options: ReadOptions = field(default_factory=ReadOptions)

    def target(self, topic: str) -> Target | None:
        return self.targets.get(topic) or self.targets.get(pulsar_name(topic))

    def is_at_or_below(self, topic: str) -> bool:
        key = f"{pulsar_name(topic)}_"
        return self.all_topics or any(f"{pulsar_name(name)}_".startswith(key) for name in self.targets)


class Log:
    """A format gives `open`, and `messages` or `sources`."""

    def __init__(self, file: InputFile, wanted: Wanted, closing: ExitStack) -> None:
        self.file = file
        self.wanted = wanted
        self.closing = closing
        self.start = 0  # before 2000 if the log counts from boot and nothing dates it
        self.end = 0  # of all its topics, so that one which stops early is silent
        self.topics: dict[str, frozenset[str]] = {}  # those to decode, with the fields that are needed
        self.types: dict[str, str] = {}  # of every topic that the log, or its format, is known to have
        self.device_columns: dict[str, str] = {}  # by topic, where a setting names one in a folder of tables
        self.unreadable: Counter[str] = Counter()  # messages of the latest reading, by topic
        self.open()

    def open(self) -> None:
        """Sets `start` and `end`, and declares the topics."""
        raise NotImplementedError

    def messages(self) -> Iterator[Message]:
        """Of `topics`, in the order of the file."""
        raise NotImplementedError

    def sources(self) -> list[Source]:
        """To be merged by time. Of equal times, an earlier source's come first."""
        return [self._blocks] if self.topics else []

    def declare(self, name: str, type_name: str = "") -> str:
        """The topic's name if it is to be decoded, and else empty."""
        try:
            topic = topic_name(f"/{name.strip('/')}")
        except InputError as mistake:
            self.note(f"Left out a topic: {mistake.message}")
            return ""
        self.types[topic] = type_name
        target = self.wanted.target(topic)
        if target and (target.fields or not self.wanted.all_topics):
            is_whole = self.wanted.all_topics or target.settings.each
            self.topics[topic] = ALL_FIELDS if is_whole else target.fields
        elif self.wanted.all_topics and is_image_or_cloud(type_name):
            self.note(f"Left out {topic}, since no rule reads its {type_name}.")
        elif self.wanted.all_topics:
            self.topics[topic] = ALL_FIELDS
        return topic if topic in self.topics else ""

    def mapped(self) -> mmap.mmap:
        with self.file.path.open("rb") as content:
            return mmap.mmap(content.fileno(), 0, access=mmap.ACCESS_READ)

    def note(self, text: str) -> None:
        if (note := f"{self.file.name}: {text}") not in self.file.notes:
            self.file.notes.append(note)

    def _blocks(self) -> Iterator[Rows]:
        self.unreadable.clear()
        messages = self._until_damage()
        while block := list(islice(messages, ROWS_PER_BLOCK)):
            times, topics, payloads = map(list, zip(*block, strict=True))
            yield Rows(times, payloads, topics[0] if len(self.topics) == 1 else topics)
        for topic, count in self.unreadable.items():
            self.note(f"Left out {count:,} of the messages on {topic}, which could not be decoded.")

    def _until_damage(self) -> Iterator[Message]:
        try:
            for message in self.messages():
                if 0 <= message[0] < NEVER // 2:
                    yield message
                else:
                    self.note(DAMAGED)
        except InputError:
            raise
        except Exception as fault:  # on damaged bytes, a library may raise anything
            self.note(f"This log is damaged ({cause_of(fault)}). It gives what comes before that.")


def is_image_or_cloud(type_name: str) -> bool:
    return type_name.replace(".", "/").split("/")[-1] in _IMAGES_AND_CLOUDS


def cause_of(fault: Exception) -> str:
    return str(fault)[:200].rstrip(".") or type(fault).__name__


def needed(names: Collection[str], fields: frozenset[str]) -> list[str]:
    """Those of a type's fields that lead to `fields`. All if one is not there, so that an error can list them."""
    first_steps = {path_steps(path)[0] for path in fields}
    is_all = not first_steps or not first_steps.issubset(names)
    return [name for name in names if is_all or name in first_steps]
