"""What each kind of generator provides. A runner has no clock and sends nothing: it is told the time."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import orjson

from generators.faults import Fault
from infrastructure.times import EARLIEST
from telemetry.messages import Batch, Payload
from telemetry.topic_names import pulsar_name
from telemetry.topics import TopicSettings

if TYPE_CHECKING:
    import polars as pl

Level = Literal["DEBUG", "INFO", "WARN", "ERROR"]
MAX_LINE_LENGTH = 2000  # of a log


@dataclass(frozen=True, slots=True)
class Surroundings:
    """What a config is read against: the database's contents, or the rest of its rules file."""

    topics: Mapping[str, TopicSettings] = field(default_factory=dict)  # by Pulsar name
    resources: Any = None  # from the kind's `from_database` or `from_file`

    def topic(self, name: str) -> TopicSettings:
        return self.topics.get(pulsar_name(name)) or TopicSettings(name)


@dataclass(frozen=True, slots=True)
class RunContext:
    # When the run's clock read zero. It moves later by the length of each pause, so that a run does not
    # rush to make up for one. A runner therefore keeps its schedule as offsets from it.
    start: int
    seed: int
    live: bool = False
    # On the simulated clock, what the generators that write to `Config.reads` send, in time order.
    others: Iterable[Batch] = ()


@dataclass(frozen=True, slots=True)
class Table:
    """A datagen table. With a primary key, a live run keeps its last row per key, and its changes."""

    name: str
    topic: str
    columns: tuple[str, ...]
    primary_key: tuple[str, ...] = ()


@dataclass(slots=True)
class Output:
    """Messages for one topic."""

    topic: str
    rows: "list[Payload] | pl.DataFrame"
    due: "list[int] | pl.Series"  # when each is sent, never falling; `received` on the simulated clock

    def __len__(self) -> int:
        return len(self.rows)

    def json(self) -> bytes:
        return orjson.dumps(self.rows) if isinstance(self.rows, list) else self.rows.write_json().encode()

    def payloads(self) -> list[Payload]:
        return self.rows if isinstance(self.rows, list) else orjson.loads(self.json())

    def head(self, count: int) -> "Output":
        return Output(self.topic, self.rows[:count], self.due[:count])


@dataclass(frozen=True, slots=True)
class LogLine:
    time: int
    level: Level
    message: str


@dataclass(slots=True)
class Step:
    outputs: list[Output] = field(default_factory=list)
    next_at: int | None = None  # when more is due; None once the run has finished. Unused by `receive`.
    log: list[LogLine] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)  # added to the run's counters, by label
    pause: str = ""  # why the run must stop until somebody starts it again
    made_until: int = EARLIEST  # the time of the last row made, if a fault may have kept it back
    is_last: bool = False  # from `receive`: the run has finished


class Runner:
    """Made anew from its saved state for each live step, perhaps in another process."""

    def step(self, until: int, most: int) -> Step:
        """What is due up to and including `until`, in time order, stopping after about `most` messages.

        It returns within a few seconds. What it makes must not depend on how the run is cut into steps.
        """
        raise NotImplementedError

    def receive(self, batch: Batch) -> Step:
        """In place of `step`, if the config has `inputs`. Outputs are due at their cause's `received`."""
        raise NotImplementedError

    def state(self) -> Any:
        """JSON from which `Config.runner` goes on."""
        raise NotImplementedError

    def close(self) -> None:
        """Frees what it holds."""


class Config:
    """A generator's settings, checked."""

    topics: Sequence[TopicSettings] = ()  # every topic it writes, with the fields that its messages have
    inputs: Sequence[str] = ()  # topics whose messages fire it; with none, the clock does
    reads: Sequence[str] = ()  # topics whose last values or history it looks up
    devices: Sequence[str] = ()  # the devices that it makes up, as far as they are known ahead
    speaks_for_real_devices = False  # as for assets; any other kind is paused if it names a real device
    stands_in_for: Mapping[str, Sequence[str]] = {}  # by topic: assets, until they really report there
    faults: Sequence[Fault] = ()
    tables: Sequence[Table] = ()
    endless = True  # false if it is known to finish
    floods = False  # it never finishes, and its clock stands still: only a count of rows can end it

    def runner(self, context: RunContext, state: Any) -> Runner:
        """`state` is None at the start of a run."""
        raise NotImplementedError

    def only(self, topic: str) -> "Config":
        """A config that writes the same messages to this topic, and may leave out the others."""
        return self
