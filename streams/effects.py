"""What streams ask the world to do. The live cacher commits these, and a backtest prints the rows."""

import json
from dataclasses import dataclass, field
from typing import Self

from telemetry.messages import Origin, Payload, Series

# Names a group: the values of a stream's keys. With `*`, names and values in turn.
Key = tuple[str, ...]


@dataclass(slots=True)
class Row:
    stream: str
    topic: str
    time: int
    series: Series
    fields: Payload
    received: int
    origin: Origin | None = None
    position: int = 0  # in the batch given to `Windows.take`, of the message before which it comes

    @property
    def tags(self) -> dict[str, str]:
        return self.series.tags

    @property
    def payload(self) -> Payload:
        return self.series.tags | self.fields


@dataclass(slots=True)
class Correction:
    """Rows of one window that have to be computed again from history."""

    stream: str
    start: int
    keys: set[Key] | None  # None means every group
    received_by: int | None = None  # under DELAY, what arrived after this was late

    @classmethod
    def from_stored(cls, stream: str, start: int, stored_keys: str, received_by: int | None) -> Self:
        keys = json.loads(stored_keys)
        return cls(stream, start, None if keys is None else set(map(tuple, keys)), received_by)

    @property
    def stored_keys(self) -> str:
        return json.dumps(None if self.keys is None else list(self.keys))


@dataclass(slots=True)
class StreamCounts:
    """Counts since the effects were last taken, and where the stream stands."""

    points: int = 0  # that met the condition, late ones included
    rows: int = 0
    late: int = 0
    skipped: int = 0  # values that were no number
    over_limit: int = 0  # points and columns that were left out
    last_error: str = ""
    lag: int | None = None  # of the last point's arrival behind its time
    open_windows: int = 0

    def add(self, later: "StreamCounts") -> None:
        self.points += later.points
        self.rows += later.rows
        self.late += later.late
        self.skipped += later.skipped
        self.over_limit += later.over_limit
        self.last_error = later.last_error or self.last_error
        self.lag = self.lag if later.lag is None else later.lag
        self.open_windows = later.open_windows


@dataclass(slots=True)
class StreamEffects:
    rows: list[Row] = field(default_factory=list)
    corrections: list[Correction] = field(default_factory=list)  # a stream's before those of its readers
    counts: dict[str, StreamCounts] = field(default_factory=dict)  # by stream name
    # By name. A shard that catches up with older rules knows a renamed stream by its former one.
    serials: dict[str, int] = field(default_factory=dict, compare=False)
