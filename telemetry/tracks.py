"""Last values. A track is what one device has said on one topic."""

from dataclasses import dataclass
from itertools import islice
from typing import Any

from telemetry.fields import ABSENT, read_field
from telemetry.messages import Origin, Payload
from telemetry.times import EARLIEST, SECOND
from telemetry.topics import NO_FIELD, TopicSettings

# A device that sends only older times for this long, with a lag this steady, has had its clock set back.
SET_BACK_AFTER = 60 * SECOND
STEADY_LAG = 10 * SECOND
MOST_FIELDS = 2000
MOST_SHARED_FIELDS = 40  # up to this size, a track's values may be a message's own payload


@dataclass(slots=True)
class Stamp:
    """The times of one message, shared by the readings that it carried."""

    time: int  # never ahead of `received`
    anchor: int  # when this time first arrived; the device's clock runs on from there
    received: int
    origin: Origin | None


@dataclass(slots=True)
class Reading:
    """The last value of a field that a rule watches."""

    value: Any
    stamp: Stamp | None  # None while only late messages have carried the field
    previous: Any = None  # the last value before it that was not null, if a rule asks for that
    previous_time: int = 0
    heard_late: int = EARLIEST

    @property
    def heard(self) -> int:
        return max(self.stamp.received, self.heard_late) if self.stamp else self.heard_late


class Track:
    __slots__ = (
        "behind",
        "calm",
        "device",
        "readings",
        "saved_at",
        "saved_calm",
        "simulated",
        "stamp",
        "trusts_next",
        "values",
    )

    def __init__(self, device: str | None, stamp: Stamp) -> None:
        self.device = device
        self.stamp = stamp  # of its newest message
        self.values: Payload = {}  # every top-level field, watched or not
        self.readings: dict[str, Reading] = {}
        self.behind: list[int] | None = None  # of a run of late messages: its start, least and most lag
        self.simulated = True  # only generators have said it, as far as has been saved
        self.trusts_next = False  # the next time is followed even if it is older
        self.calm: tuple[Any, ...] | None = None  # see data_collection.firing.calm
        self.saved_calm: tuple[Any, ...] | None = None  # as it was when the track was last saved
        self.saved_at = 0  # history's position then

    def merge(self, payload: Payload) -> None:
        """Past the limit the oldest fields go. That takes keys that are ever new, such as ids."""
        values = self.values
        if len(values) <= MOST_SHARED_FIELDS:
            values = self.values = values | payload
        else:
            values |= payload
        excess = len(values) - MOST_FIELDS
        if excess > MOST_FIELDS:  # a dict keeps its size when keys are deleted
            self.values = dict(islice(values.items(), excess, None))
        elif excess > 0:
            for key in list(islice(values, excess)):
                del values[key]

    def is_set_back(self, time: int, received: int) -> bool:
        """Notes a message older than the newest, and says whether to follow its clock."""
        lag = received - time
        since, least, most = self.behind or (received, lag, lag)
        least, most = min(least, lag), max(most, lag)
        self.behind = [since, least, most] if most - least <= STEADY_LAG else [received, lag, lag]
        return self.trusts_next or received - self.behind[0] >= SET_BACK_AFTER

    def shift(self, jump: int) -> None:
        stamps = [self.stamp, *(reading.stamp for reading in self.readings.values() if reading.stamp)]
        for stamp in {id(stamp): stamp for stamp in stamps}.values():
            stamp.time = max(EARLIEST, stamp.time + jump)
        for reading in self.readings.values():
            reading.previous_time = max(EARLIEST, reading.previous_time + jump)
        self.behind = self.calm = None

    def saved(self) -> list[Any]:
        """All but `device` and `values`. Most readings came with the newest message, and are saved short."""
        newest = self.stamp
        usual, others = {}, {}
        for field, reading in self.readings.items():
            if reading.stamp is newest and reading.previous is None and reading.heard_late <= newest.received:
                usual[field] = reading.value
            else:
                stamp = reading.stamp and _saved_stamp(reading.stamp)
                others[field] = [
                    reading.value,
                    stamp,
                    reading.previous,
                    reading.previous_time,
                    reading.heard_late,
                ]
        return [_saved_stamp(newest), usual, others, self.behind, self.trusts_next, self.saved_at]

    @classmethod
    def restored(cls, device: str | None, values: Payload, saved: list[Any]) -> "Track":
        newest, usual, others, behind, trusts_next, saved_at = saved
        track = cls(device, _restored_stamp(newest))
        track.values, track.behind, track.trusts_next, track.saved_at = values, behind, trusts_next, saved_at
        track.readings = {field: Reading(value, track.stamp) for field, value in usual.items()}
        for field, (value, stamp, *rest) in others.items():
            track.readings[field] = Reading(value, stamp and _restored_stamp(stamp), *rest)
        return track


def _saved_stamp(stamp: Stamp) -> list[Any]:
    return [stamp.time, stamp.anchor, stamp.received, stamp.origin]


def _restored_stamp(saved: list[Any]) -> Stamp:
    time, anchor, received, origin = saved
    return Stamp(time, anchor, received, origin and Origin(**origin))


class TopicTracks:
    """A topic's tracks, by device. A shared topic has one, under None."""

    def __init__(self, settings: TopicSettings, keeps_values: bool = True) -> None:
        self.settings = settings
        self.keeps_values = keeps_values  # of every field, beside the readings of watched ones
        self.name_is_known = True  # false while rules know it only by its Pulsar name
        self.keyed_by = ""  # what tells its devices apart, once a message has settled that
        self.timed_by = ""
        self.tracks: dict[str | None, Track] = {}
        self.touched: set[Track] = set()
        self.watched: dict[str, bool] = {}  # by field: whether a rule needs its previous value

    @property
    def has_devices(self) -> bool:
        return (self.keyed_by or self.settings.device_field) not in ("", NO_FIELD)

    def reading(self, device: str | None, field: str) -> Reading | None:
        """The device's own, or else the shared one."""
        track = self.tracks.get(device) or self.tracks.get(None)
        return track.readings.get(field) if track else None

    def carried(self, payload: Payload) -> dict[str, Any]:
        """The watched fields that a message has. NaN and infinity count as null."""
        carried = {}
        for field in self.watched:
            value = payload[field] if field in payload else read_field(payload, field)
            if value is not ABSENT:
                carried[field] = None if type(value) is float and value - value else value
        return carried

    def store(self, track: Track, payload: Payload, carried: dict[str, Any], stamp: Stamp) -> None:
        for field, value in carried.items():
            reading = track.readings.get(field)
            if reading is None:
                track.readings[field] = Reading(value, stamp)
                continue
            if self.watched[field] and reading.stamp and reading.value is not None:
                reading.previous, reading.previous_time = reading.value, reading.stamp.time
            reading.value, reading.stamp = value, stamp
        track.stamp = stamp
        if self.keeps_values:
            track.merge(payload)
        track.behind = None
        track.trusts_next = False

    def watch(self, watched: dict[str, bool]) -> None:
        """A field that is new to the rules starts from the last values."""
        if watched == self.watched:
            return
        self.watched = watched
        for track in self.tracks.values():
            known = {
                field: Reading(value, track.stamp) for field, value in self.carried(track.values).items()
            }
            known |= {field: reading for field, reading in track.readings.items() if field in watched}
            for field, reading in known.items():
                if not watched[field]:
                    reading.previous = None
            track.readings = known
        self.touched.update(self.tracks.values())
