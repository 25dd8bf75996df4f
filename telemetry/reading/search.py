"""Finds a topic's device field and time field in its messages, for as long as either is undecided.

Finding none decides nothing. The first messages are all looked at, and later ones now and then.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

from infrastructure.times import DAY, EARLIEST, HOUR, NEVER, SECOND
from telemetry.devices import device_name
from telemetry.fields import read_field
from telemetry.messages import Batch, Payload
from telemetry.reading.clocks import TimeField, is_date_alone, time_fields_in
from telemetry.reading.evidence import MIN_SEEN, DeviceEvidence
from telemetry.reading.names import find_device_field, folded
from telemetry.topics import NO_FIELD, TopicSettings

FIRST_LOOKS = 20
LOOK_EVERY = 10 * SECOND
WEIGH_EVERY = HOUR
WEIGHED = 2000  # messages at a time
MAX_WEIGHED = 100_000  # for a fleet that takes longer to come round
MAX_ON_TRIAL = 16  # devices
_UNSAVED = ("settings", "is_joined", "has_changed")


@dataclass(frozen=True, slots=True)
class FieldsFound:
    """From here on, the topic is read in a new way."""

    settings: TopicSettings
    keyed_by: str
    last_messages: list[list[Any]] = field(default_factory=list)  # of the new devices: payload, time, arrival
    received: int = 0  # the arrival of the message that showed it, if that is the first to be read so


@dataclass(slots=True)
class FieldSearch:
    settings: TopicSettings = field(default_factory=lambda: TopicSettings(""))
    is_joined: bool = False  # a rule reads the topic with another, and so may mean it to be shared
    has_changed: bool = False
    doubts: dict[str, list[str]] = field(default_factory=dict)  # by setting: the candidates
    looks: int = 0
    next_look: int = EARLIEST
    unnamed: int = 0  # messages seen with no usual name for a device
    named: int = 0  # with one, since the last of those
    evidence: DeviceEvidence | None = None
    next_weighing: int = EARLIEST
    time_on_trial: str = ""  # used, but not stored until it is seen to advance
    trial: dict[str, list[int]] = field(default_factory=dict)  # by device: that time, since when, how often
    still: dict[str, dict[str, list[int]]] = field(default_factory=dict)  # trials of times that stood still

    def configure(self, settings: TopicSettings) -> None:
        if settings != self.settings and self.settings.name:
            self.next_look, self.has_changed = EARLIEST, True
        self.settings = settings
        if not self._is_open("device_field"):
            self.evidence = None
        if settings.time_field and not self._is_open("time_field"):
            self.time_on_trial, self.trial, self.still = "", {}, {}
        for setting in [setting for setting in self.doubts if not self._is_open(setting)]:
            del self.doubts[setting]

    @property
    def is_needed(self) -> bool:
        return self._is_open("device_field") or self._is_open("time_field")

    def run(
        self, batch: Batch, keyed_by: str, time_field: TimeField | None
    ) -> Iterator[tuple[int, FieldsFound]]:
        """Each finding, with the place of the first message that it applies to."""
        received, place = batch.received_each(), 0
        while (place := bisect_left(received, self._next_due(), place)) < len(received):
            payload, now, self.has_changed = batch.payloads[place], received[place], True
            if now >= self.next_look and (found := self._look(payload, now, keyed_by, batch.times is None)):
                keyed_by, path = found.keyed_by, found.settings.time_field or self.time_on_trial
                time_field = TimeField(path, found.settings.zone, found.settings.time_unit)
                yield place, found
            if self._is_open("device_field") and (self.evidence or now >= self.next_weighing):
                time = batch.times[place] if batch.times else time_field and time_field.read(payload)
                if found := self._weigh(payload, min(time or now, now), now):
                    keyed_by = found.keyed_by
                    yield place + 1, found
            place += 1

    def saved(self) -> dict[str, Any] | None:
        if not self.is_needed:
            return None
        saved = {name: getattr(self, name) for name in self.__slots__ if name not in _UNSAVED}
        return saved | {"evidence": self.evidence and self.evidence.saved()}

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> Self:
        search = cls(**saved)
        search.evidence = saved["evidence"] and DeviceEvidence.restored(saved["evidence"])
        return search

    def _is_open(self, setting: str) -> bool:
        return not getattr(self.settings, setting) or setting in self.settings.unconfirmed

    def _next_due(self) -> int:
        if self._is_open("device_field"):
            return EARLIEST if self.evidence else min(self.next_look, self.next_weighing)
        return self.next_look if self._is_open("time_field") else NEVER

    def _look(self, payload: Payload, now: int, keyed_by: str, needs_time: bool) -> FieldsFound | None:
        """For the usual names."""
        before, last_messages = (self.settings, keyed_by, self.time_on_trial), []
        if self._is_open("device_field") and (path := self._device_by_name(payload, keyed_by)):
            last_messages = self.evidence.last_messages(path) if self.evidence and path != keyed_by else []
            self.settings = replace(self.settings, device_field=path)
        keyed_by = self.settings.device_field or NO_FIELD
        if self._is_open("time_field") and needs_time:
            self._find_time(payload, now, device_name(read_field(payload, keyed_by)) or "")
        self.looks += 1
        is_close = 0 < self.named < MIN_SEEN and self._is_open("device_field")
        self.next_look = now + (0 if self.looks < FIRST_LOOKS or is_close else LOOK_EVERY)
        is_same = before == (self.settings, keyed_by, self.time_on_trial)
        return None if is_same else FieldsFound(self.settings, keyed_by, last_messages, now)

    def _device_by_name(self, payload: Payload, keyed_by: str) -> str | None:
        path = find_device_field(payload)
        if path is None:
            self.unnamed, self.named = self.unnamed + 1, 0
            # Rules that leave the field unset do not undo what the data has shown.
            return (
                keyed_by
                if keyed_by not in ("", NO_FIELD) and device_name(read_field(payload, keyed_by))
                else None
            )
        self.named += 1
        # One stray message must not have all the others rejected for lacking its field.
        if self.named >= min(self.unnamed, MIN_SEEN) and self._may_switch(is_in_use=self.unnamed >= MIN_SEEN):
            return path
        if not self.evidence or (path not in self.evidence.candidates and self.named == 1):
            self.evidence = self.evidence if "device_field" in self.doubts else DeviceEvidence()
        self._doubt("device_field", [path])
        return None

    def _weigh(self, payload: Payload, time: int, now: int) -> FieldsFound | None:
        """For a field of any name."""
        evidence = self.evidence = self.evidence or DeviceEvidence()
        if evidence.add(payload, time, now):
            path, candidates = evidence.verdict()
            if path and self._may_switch(is_in_use=True):
                self.settings = replace(self.settings, device_field=path)
                return FieldsFound(self.settings, path, evidence.last_messages(path))
            self._doubt("device_field", [path] if path else candidates)
        if evidence.count >= WEIGHED and (evidence.count >= MAX_WEIGHED or not evidence.awaits_repeats):
            self.evidence, self.next_weighing = None, now + WEIGH_EVERY
        return None

    def _may_switch(self, is_in_use: bool) -> bool:
        return not (self.settings.device_field or (self.is_joined and is_in_use))

    def _doubt(self, setting: str, candidates: list[str]) -> None:
        if candidates:
            self.doubts[setting] = list(dict.fromkeys([*candidates, *self.doubts.get(setting, ())]))[
                :MIN_SEEN
            ]

    def _find_time(self, payload: Payload, now: int, device: str) -> None:
        """A time is taken for good if it is that of its arrival, or once it has advanced."""
        for found in time_fields_in(payload):
            path, time = found.path, found.read(payload) or 0
            is_date = is_date_alone(found.value(payload))
            if is_date and folded(path).endswith("date") and abs(now - time) > 2 * DAY:  # of a service, say
                self._keep_still(path, {})
            trial = self.still.get(path, self.trial if path == self.time_on_trial else {})
            seen = trial.get(device) or [time, now, 0]
            if len(trial) < MAX_ON_TRIAL:
                trial[device] = seen
            seen[2] += 1
            if time != seen[0] or (abs(now - time) <= HOUR and not is_date and path not in self.still):
                if self.settings.time_field:
                    self._doubt("time_field", [path])
                else:
                    self.settings = replace(self.settings, time_field=path)
                return
            if path not in self.still and (seen[2] < MIN_SEEN - 1 or now - seen[1] < LOOK_EVERY):
                self.time_on_trial, self.trial = path, trial
                return
            self._keep_still(path, trial)

    def _keep_still(self, path: str, trial: dict[str, list[int]]) -> None:
        if len(self.still) < MAX_ON_TRIAL:
            self.still.setdefault(path, trial)
        if path == self.time_on_trial:
            self.time_on_trial, self.trial = "", {}
