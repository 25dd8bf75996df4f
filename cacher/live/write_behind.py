"""Under load from very many devices, rewriting a row for each message would be most of the work.

The row of a track whose messages were only stored, and changed nothing, may therefore wait. Those messages
commit to history as always, and after a crash the track is brought up to date from there.
"""

import time
from itertools import islice
from typing import Any

from cacher.addressing import read_device
from cacher.engine import Engine
from cacher.state import SavedState, StateChanges
from telemetry.history.replay import batches_after, newest_position
from telemetry.messages import Batch
from telemetry.topics import TopicSettings
from telemetry.tracks import Stamp, TopicTracks, Track

ROWS_IN_A_COMMIT = 5000
LONGEST_WAIT = 10  # seconds; until then, readers of last values may see older ones


class WriteBehind:
    def __init__(self) -> None:
        self.waiting: dict[Track, str] = {}  # with its topic
        self._position = 0  # in history, at the last commit
        self._since: tuple[int, float] = (0, 0.0)  # that position, and the time, when nothing was waiting
        self._record: dict[str, Any] | None = None

    def choose(self, changes: StateChanges, engine: Engine, everything: bool) -> None:
        """Leaves in `changes` the tracks to write now. History must be written already."""
        if not self.waiting:
            self._since = (self._position, time.monotonic())
        self._position = newest_position()
        if changes.dropped:
            dropped = set(changes.dropped)
            self.waiting = {t: topic for t, topic in self.waiting.items() if (topic, t.device) not in dropped}
        is_crowded = sum(map(len, changes.tracks.values())) > ROWS_IN_A_COMMIT
        if everything or time.monotonic() - self._since[1] > LONGEST_WAIT:
            self._release(changes, len(self.waiting))
        elif is_crowded:
            self._hold_back(changes)
        else:
            self._release(changes, ROWS_IN_A_COMMIT)
        for tracks in changes.tracks.values():
            for track in tracks:
                track.saved_at, track.saved_calm = self._position, track.calm
                self.waiting.pop(track, None)
        watched = {name: engine.topics.named(name).watched for name in set(self.waiting.values())}
        record = {"position": self._since[0], "watched": watched} if watched else None
        if record != self._record:
            changes.records["cacher"]["behind"] = self._record = record

    def catch_up(self, saved: SavedState) -> None:
        """Stores the messages that the saved tracks lack. The next commit must write everything."""
        self._record = saved.records.get("cacher", {}).get("behind")
        if self._record is None:
            return
        topics = {name: TopicTracks(TopicSettings(name)) for name in self._record["watched"]}
        for name, topic in topics.items():
            topic.keyed_by, topic.watched = saved.records["topic"][name][0], self._record["watched"][name]
        saved.tracks = list(saved.tracks)
        for name, track in saved.tracks:
            if name in topics:
                topics[name].tracks[track.device] = track
        for last, batch in batches_after(self._record["position"], topics):
            self._store(topics[batch.topic], batch, last - len(batch.payloads) + 1)

    def _store(self, topic: TopicTracks, batch: Batch, first: int) -> None:
        assert batch.times
        for index, payload in enumerate(batch.payloads):
            track = topic.tracks.get(
                read_device(topic, payload, batch.series[index] if batch.series else None)
            )
            if track and first + index > track.saved_at:
                received = batch.received_at(index)
                moment = min(batch.times[index], received)
                anchor = track.stamp.anchor if moment == track.stamp.time else received
                topic.store(
                    track, payload, topic.carried(payload), Stamp(moment, anchor, received, batch.origin)
                )
                self.waiting[track] = batch.topic

    def _hold_back(self, changes: StateChanges) -> None:
        # A track gets a new `calm` whenever anything but the screen has dealt with it.
        for topic, tracks in changes.tracks.items():
            changes.tracks[topic] = now = []
            for track in tracks:
                if track.calm is track.saved_calm is not None:
                    self.waiting[track] = topic
                else:
                    now.append(track)

    def _release(self, changes: StateChanges, count: int) -> None:
        if self.waiting:
            chosen = {track for tracks in changes.tracks.values() for track in tracks}
            for track, topic in islice(self.waiting.items(), count):
                if track not in chosen:
                    changes.tracks.setdefault(topic, []).append(track)
