"""What each device has last said on each topic."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import orjson

from infrastructure.times import DAY, EARLIEST, NEVER, SECOND
from telemetry.fields import ABSENT, read_field
from telemetry.messages import Origin, Payload
from telemetry.reading.reader import TopicReader
from telemetry.topics import NO_FIELD, TopicSettings
from telemetry.values import is_null, is_null_beside

# A device that sends only older times for this long, with a lag this steady, has had its clock set back.
SET_BACK_AFTER = 60 * SECOND
STEADY_LAG = 10 * SECOND
MAX_FIELDS = 2000
MAX_SHARED_FIELDS = 40  # up to this size, a device's values may be a message's own payload
MAX_KEY_SETS = 100

Row = tuple[Any, ...]  # a value or ABSENT for each field that rules read
# Takes a payload and the row before it. Gives the new row, and a bit for each field that the payload lacks.
RowReader = Callable[[Payload, Row], tuple[Row, int]]


@dataclass(slots=True, eq=False)
class Stamp:
    """The times of one message."""

    time: int  # never ahead of `received`
    anchor: int  # when this time first arrived; the device's clock runs on from there
    received: int
    origin: Origin | None


@dataclass(slots=True, eq=False)
class DeviceState(Stamp):
    """One device on one topic. Its own times are those of its newest message."""

    device: str | None
    row: Row
    absent: int  # the fields that the newest message lacked
    older: dict[int, Stamp] | None = None  # by place, for those of them that have a value
    previous: dict[int, tuple[Any, int]] | None = None  # by place: the value before, and its time
    heard_late: dict[int, int] | None = None  # by place: when a late message last carried the field
    values: Payload | str = "{}"  # every top-level field, read or not; as JSON where memory counts
    keys: tuple[str, ...] | None = None  # of `values`
    step: int = 0  # between its last two times
    gap: tuple[int, int] | None = None  # its last long one
    behind: list[int] | None = None  # of a run of late messages: its start, least and most lag
    late: "LateRun | None" = None
    due: int = NEVER  # on its clock: until then, no window of its triggers needs a timer
    trusts_next: bool = False  # the next time is followed, whatever it is
    simulated: bool = True  # only generators have said it, as far as has been saved
    saved_at: int = 0  # history's position then; -1 if it has changed in a way that history lacks

    def stamp(self, place: int) -> Stamp | None:
        """Of the message that last carried the field."""
        return (self.older or {}).get(place) if self.absent >> place & 1 else self

    def value(self, place: int) -> Any:
        return None if is_null(value := self.row[place]) else value

    def heard(self, place: int) -> int:
        stamp = self.stamp(place)
        heard = stamp.received if stamp else EARLIEST
        return max(heard, self.heard_late.get(place, heard)) if self.heard_late else heard

    def all_values(self) -> Payload:
        return orjson.loads(self.values) if isinstance(self.values, str) else self.values

    def is_set_back(self, time: int, received: int) -> bool:
        """Notes a message older than the newest, and says whether to follow its clock."""
        lag = received - time
        since, least, most = self.behind or (received, lag, lag)
        least, most = min(least, lag), max(most, lag)
        self.behind = [since, least, most] if most - least <= STEADY_LAG else [received, lag, lag]
        return received - self.behind[0] >= SET_BACK_AFTER

    def is_set_right(self, time: int, received: int) -> bool:
        """Whether a message that comes at its usual pace jumps to the present, as when NTP answers after a boot."""
        has_jumped = time - self.time > 2 * self.step + STEADY_LAG and received - time < STEADY_LAG
        return has_jumped and 0 < self.step <= 2 * (received - self.anchor) <= 4 * self.step

    def shift(self, jump: int) -> None:
        for stamp in (self, *(self.older or {}).values()):
            stamp.time = max(EARLIEST, stamp.time + jump)
        for place, (value, time) in (self.previous or {}).items():
            self.previous[place] = value, max(EARLIEST, time + jump)  # type: ignore[index]
        self.behind = self.gap = None

    def next_time_after(self, time: int) -> int:
        """Of the readings that were not late. Outside its last long gap, this is judged from its pace."""
        start, end = self.gap or (self.time, self.time)
        if start <= time < end:
            return end
        following = start if time < start else self.time
        return min(time + self.step, following) if self.step else following


@dataclass(slots=True)
class LateRun:
    """Late messages in ascending order, which are evaluated among themselves."""

    state: DeviceState
    began: int
    until: int  # the next time that is already held


class TopicState:
    """A topic's devices. A shared topic has one, under None."""

    def __init__(self, reader: TopicReader, keeps_values: bool = True) -> None:
        self.reader = reader
        self.keeps_values = keeps_values  # of every field, beside those that rules read
        self.keyed_by = self.timed_by = ""  # as the reader had them when these states were made
        self.states: dict[str | None, DeviceState] = {}
        self.touched: set[DeviceState] = set()
        self.places: dict[str, int] = {}  # in a row, of the fields that rules read
        self.with_previous: list[int] = []
        self.read_row: RowReader = self.read_plainly
        self.blank = self.new_state(None, EARLIEST, EARLIEST)
        self._key_sets: dict[tuple[str, ...], tuple[str, ...]] = {}

    @property
    def settings(self) -> TopicSettings:
        return self.reader.settings

    @property
    def has_devices(self) -> bool:
        return (self.keyed_by or self.settings.device_field) not in ("", NO_FIELD)

    def state_for(self, device: str | None) -> DeviceState:
        """The device's own, or else the shared one."""
        return self.states.get(device) or self.states.get(None) or self.blank

    def state_at(self, device: str | None, time: int) -> DeviceState:
        """For a late message: what is known to have held at its time."""
        state = self.state_for(device)
        if state.time > time:
            state = state.late.state if state.late else self.blank
        return state if state.time <= time else self.blank

    def new_state(self, device: str | None, time: int, received: int) -> DeviceState:
        width = len(self.places)
        return DeviceState(time, received, received, None, device, (ABSENT,) * width, (1 << width) - 1)

    def add_state(self, device: str | None, time: int, received: int) -> DeviceState:
        state = self.states[device] = self.new_state(device, time, received)
        self.must_save(state)
        return state

    def must_save(self, state: DeviceState) -> None:
        state.saved_at = -1
        self.touched.add(state)

    def read_plainly(self, payload: Payload, before: Row) -> tuple[Row, int]:
        row, absent = list(before), 0
        for field, place in self.places.items():
            if (value := read_field(payload, field)) is ABSENT:
                absent |= 1 << place
            else:
                row[place] = value
        return tuple(row), absent

    def store(self, state: DeviceState, payload: Payload, time: int, now: int, origin: Origin | None) -> bool:
        """A message that is not late. Returns whether it is the first to carry one of the fields."""
        row, absent = self.read_row(payload, state.row)
        if self.with_previous:
            self.keep_previous(state, row, absent)
        is_first = absent != state.absent and _restamp(state, absent)
        if time != state.time:
            take_step(state, time)
            state.time, state.anchor = time, now
        state.row, state.received, state.origin, state.behind = row, now, origin, None
        if self.keeps_values:
            if tuple(payload) == state.keys:
                state.values = payload
            else:
                self.merge(state, payload)
        return is_first

    def merge(self, state: DeviceState, payload: Payload) -> None:
        """Past the limit the oldest fields go. That takes keys that are ever new, such as ids."""
        values = state.all_values()
        if len(values) <= MAX_SHARED_FIELDS:
            values = values | payload
        else:
            values |= payload
        excess = len(values) - MAX_FIELDS
        if excess > MAX_FIELDS:  # a dict keeps its size when keys are deleted
            values = dict(islice(values.items(), excess, None))
        elif excess > 0:
            for key in list(islice(values, excess)):
                del values[key]
        state.values, state.keys = values, None
        if len(values) <= MAX_SHARED_FIELDS:
            if len(self._key_sets) > MAX_KEY_SETS:
                self._key_sets.clear()
            state.keys = self._key_sets.setdefault(keys := tuple(values), keys)

    def keep_previous(self, state: DeviceState, row: Row, absent: int) -> None:
        previous = state.previous = state.previous or {}
        for place in self.with_previous:
            old, stamp = state.row[place], state.stamp(place) if state.absent else state
            if absent >> place & 1 or stamp is None or is_null(old):
                continue
            # "unavailable" between two numbers is a null too.
            if type(old) is not str or not (
                is_null_beside(old, row[place])
                or (place in previous and is_null_beside(old, previous[place][0]))
            ):
                previous[place] = old, stamp.time

    def watch(self, fields: dict[str, bool]) -> None:
        """By field: whether a rule needs its previous value. A new field starts from the last values."""
        places = {field: place for place, field in enumerate(sorted(fields))}
        with_previous = [place for field, place in places.items() if fields[field]]
        if (places, with_previous) == (self.places, self.with_previous):
            return
        saved = [(state, self.saved(state)) for state in self.states.values()]
        self.places, self.with_previous, self.read_row = places, with_previous, self.read_plainly
        self.blank = self.new_state(None, EARLIEST, EARLIEST)
        for state, parts in saved:
            self._load(state, parts)
            self.must_save(state)

    def saved(self, state: DeviceState) -> list[Any]:
        """All but `device` and `values`. Most fields came with the newest message, and are saved short."""
        usual, others = dict(zip(self.places, state.row, strict=True)), {}
        if state.absent or state.previous or state.heard_late:
            for field, place in self.places.items():
                stamp, late = state.stamp(place), (state.heard_late or {}).get(place, EARLIEST)
                previous = (state.previous or {}).get(place, (None, 0))
                if stamp is not state or previous[0] is not None or late > state.received:
                    value = usual.pop(field)
                    if stamp or late > EARLIEST:
                        others[field] = [value if stamp else None, stamp and _saved(stamp), *previous, late]
        run = state.late and [self.saved(state.late.state), state.late.began, state.late.until]
        flags = state.behind, state.trusts_next, state.saved_at
        return [_saved(state), usual, others, *flags, state.step, state.gap, run]

    def restore(self, device: str | None, values: str, saved: list[Any]) -> DeviceState:
        state = self.states[device] = self.new_state(device, EARLIEST, EARLIEST)
        state.values = values
        self._load(state, saved)
        return state

    def _load(self, state: DeviceState, saved: list[Any]) -> None:
        newest, usual, others, state.behind, state.trusts_next, state.saved_at, *more = saved
        stamp = _restored(newest)
        state.time, state.anchor = stamp.time, stamp.anchor
        state.received, state.origin = stamp.received, stamp.origin
        state.step, gap, run = more or (0, None, None)  # format 1 has none of these
        state.gap, state.late = gap and tuple(gap), None
        row, older, previous, heard_late, absent, values = [], {}, {}, {}, 0, None
        for field, place in self.places.items():
            if field in usual:
                value = usual[field]
            elif field in others:
                value, own, before, before_time, late = others[field]
                if own is None:
                    value = ABSENT
                elif own != newest:
                    older[place] = _restored(own)
                if before is not None and place in self.with_previous:
                    previous[place] = before, before_time
                if late > EARLIEST:
                    heard_late[place] = late
            else:
                value = read_field(values := values or state.all_values(), field)
            row.append(value)
            absent |= (value is ABSENT or place in older) << place
        state.row, state.absent = tuple(row), absent
        state.older, state.previous, state.heard_late = older or None, previous or None, heard_late or None
        if run:
            state.late = LateRun(self.new_state(state.device, EARLIEST, EARLIEST), *run[1:])
            self._load(state.late.state, run[0])


def bits(mask: int) -> Iterator[int]:
    """The places of the bits that are set, lowest first."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def _restamp(state: DeviceState, absent: int) -> bool:
    """A field that the new message lacks keeps the times of the one before."""
    older, is_first = state.older or {}, False
    for place in bits(absent ^ state.absent):
        if absent >> place & 1:
            older[place] = Stamp(state.time, state.anchor, state.received, state.origin)
        elif older.pop(place, None) is None:
            is_first = True
    state.older, state.absent = older or None, absent
    return is_first


def take_step(state: DeviceState, time: int) -> None:
    """Before its time moves on. Notes its pace, and a gap that is long for it."""
    before, state.step = state.step, time - state.time
    if state.step >> 1 > before:
        start, end = state.gap or (EARLIEST, EARLIEST)
        if 4 * state.step > end - start or time - end > DAY:
            state.gap = state.time, time


def _saved(stamp: Stamp) -> list[Any]:
    return [stamp.time, stamp.anchor, stamp.received, stamp.origin]


def _restored(saved: list[Any]) -> Stamp:
    time, anchor, received, origin = saved
    return Stamp(time, anchor, received, Origin(**origin) if type(origin) is dict else origin)
