"""The topics that the engine knows: their settings, given or learned, and which tracks have changed."""

from collections.abc import Callable
from dataclasses import replace

from cacher.addressing import EVENTS_SETTINGS, SERIES
from cacher.rules import Rules
from cacher.state import SavedState, StateChanges
from telemetry.capacity import why_no_new_device, why_no_new_topic
from telemetry.errors import InputError
from telemetry.fields import FieldRef
from telemetry.messages import Batch
from telemetry.topic_names import name_clash, pulsar_name, topic_name
from telemetry.topics import NO_FIELD, TopicSettings
from telemetry.tracks import TopicTracks, Track


class Topics:
    def __init__(self, on_change: Callable[[TopicTracks, str], None], keeps_values: bool) -> None:
        """`on_change` is told when a topic is read in a new way, and how its devices were told apart before."""
        self.by_key: dict[str, TopicTracks] = {}
        self.learned: dict[str, TopicSettings] = {}
        self._on_change = on_change
        self._keeps_values = keeps_values
        self._stored: set[str] = set()  # keys of those that the rules list, or that were reported as learned
        self._unsaved: dict[TopicTracks, set[Track]] = {}
        self._dropped: list[tuple[str, str | None]] = []
        self._records: dict[str, list[str] | None] = {}
        self._devices = 0
        self._census_is_old = False

    def configure(self, rules: Rules) -> None:
        listed = {pulsar_name(settings.name): settings for settings in (*rules.topics, EVENTS_SETTINGS)}
        names = {key: settings.name for key, settings in listed.items()}
        watched: dict[str, dict[str, bool]] = {key: {} for key in listed}
        for ref, keeps_previous in _references(rules):
            fields = watched.setdefault(ref.topic_key, {})
            fields[ref.field] = keeps_previous or fields.get(ref.field, False)
            if ref.topic.startswith("/"):
                names.setdefault(ref.topic_key, ref.topic)
        for key in self.by_key.keys() - watched.keys():
            gone = self.by_key.pop(key)
            self._drop_tracks(gone, list(gone.tracks))
            self._records[gone.settings.name] = None
        for key, fields in watched.items():
            topic = self.by_key.get(key) or self._new(topic_name(key))
            self.by_key[key] = topic
            name = topic.settings.name if topic.keyed_by else names.get(key, topic.settings.name)
            topic.settings = listed.get(key) or TopicSettings(name)
            if topic.keyed_by and topic.settings.name != name:
                self._store_as_renamed(topic, name)
            topic.name_is_known = key in names or bool(topic.keyed_by)
            topic.watch(fields)
        self._census_is_old = True
        self._stored = set(listed)

    def tidy(self, rules: Rules) -> None:
        """Drops the tracks of retired devices, and of topics whose device field has changed."""
        retired = [device.name for device in rules.devices if device.retired]
        for topic in self.by_key.values():
            self._drop_tracks(topic, [name for name in retired if name in topic.tracks])
            if topic.keyed_by and topic.settings.device_field:
                self._settle(topic, topic.settings.device_field)

    def named(self, name: str) -> TopicTracks:
        """Raises InputError for a topic that cannot take messages."""
        key = pulsar_name(name)
        topic = self.by_key.get(key)
        if topic is None:
            if reason := why_no_new_topic(len(self.by_key)):
                raise InputError(reason)
            topic = self.by_key[key] = self._new(name)
            self._census_is_old = True
        elif not topic.name_is_known:
            topic.settings, topic.name_is_known = replace(topic.settings, name=name), True
        elif topic.settings.name != name:
            raise InputError(name_clash(name, topic.settings.name))
        return topic

    def prepared(self, batch: Batch) -> TopicTracks:
        """The batch's topic, with what its settings leave open decided by its first message."""
        topic = self.named(batch.topic)
        settings = topic.settings
        has_series = batch.series is not None or topic.keyed_by == SERIES
        if not has_series and not (settings.device_field and settings.time_field):
            first = next((payload for payload in batch.payloads if type(payload) is dict), None)
            if first is None:
                return topic
            settings = settings.completed_from(first)
        if settings is not topic.settings or pulsar_name(batch.topic) not in self._stored:
            topic.settings = self.learned[batch.topic] = settings
            self._stored.add(pulsar_name(batch.topic))
            self._on_change(topic, topic.keyed_by)
        self._settle(topic, settings.device_field or SERIES)
        return topic

    def add_track(self, topic: TopicTracks, track: Track) -> Track:
        """Raises InputError if there is no room. Events always have room, as their devices were let in."""
        is_limited = track.device is not None and topic.settings is not EVENTS_SETTINGS
        if is_limited and (reason := why_no_new_device(len(topic.tracks), self._devices)):
            raise InputError(reason)
        topic.tracks[track.device] = track
        self._count(topic, 1)
        return track

    def gather_touched(self) -> None:
        for topic in self.by_key.values():
            if topic.touched:
                self._unsaved.setdefault(topic, set()).update(topic.touched)
                topic.touched.clear()

    def take_changes(self) -> StateChanges:
        self.gather_touched()
        tracks = {topic.settings.name: list(tracks) for topic, tracks in self._unsaved.items() if tracks}
        changes = StateChanges({"topic": self._records}, self._dropped, tracks)
        self._records, self._dropped, self._unsaved = {}, [], {}
        if self._census_is_old:
            changes.census, self._census_is_old = self._census(), False
        return changes

    def restore(self, saved: SavedState) -> None:
        for name, (keyed_by, timed_by) in saved.records.get("topic", {}).items():
            topic = self.by_key[pulsar_name(name)] = self._new(name)
            topic.keyed_by, topic.timed_by = keyed_by, timed_by
        for name, track in saved.tracks:
            topic = self.named(name)
            topic.tracks[track.device] = track
            self._count(topic, 1)

    def _new(self, name: str) -> TopicTracks:
        return TopicTracks(TopicSettings(name), self._keeps_values)

    def _count(self, topic: TopicTracks, devices: int) -> None:
        if topic.settings.name != EVENTS_SETTINGS.name:
            self._devices += devices
            self._census_is_old = True

    def _census(self) -> dict[str, str | int]:
        sizes = [(len(topic.tracks), topic.settings.name) for topic in self.by_key.values()]
        most, name = max((size for size in sizes if size[1] != EVENTS_SETTINGS.name), default=(0, ""))
        return {"topics": len(sizes), "devices": self._devices, "fullest": name, "devices_on_fullest": most}

    def _settle(self, topic: TopicTracks, keyed_by: str) -> None:
        """State that rests on another device field or time field than today's cannot stay as it is."""
        settings, was_keyed_by = topic.settings, topic.keyed_by
        timed_by = "" if settings.time_field == NO_FIELD else f"{settings.time_field} {settings.timezone}"
        if was_keyed_by and not settings.time_field:
            timed_by = topic.timed_by
        if (keyed_by, timed_by) == (was_keyed_by, topic.timed_by):
            return
        topic.keyed_by, topic.timed_by = keyed_by, timed_by
        self._records[settings.name] = [keyed_by, timed_by]
        self._on_change(topic, was_keyed_by)
        if keyed_by != was_keyed_by:
            self._drop_tracks(topic, list(topic.tracks))
        for track in topic.tracks.values():
            track.trusts_next = True
            topic.touched.add(track)

    def _store_as_renamed(self, topic: TopicTracks, old_name: str) -> None:
        """`/a/b` and `/a_b` have one key, but the state is stored by name."""
        self._records |= {old_name: None, topic.settings.name: [topic.keyed_by, topic.timed_by]}
        self._dropped += [(old_name, device) for device in topic.tracks]
        topic.touched.update(topic.tracks.values())

    def _drop_tracks(self, topic: TopicTracks, devices: list[str | None]) -> None:
        self._count(topic, -len(devices))
        for device in devices:
            track = topic.tracks.pop(device)
            topic.touched.discard(track)
            self._unsaved.get(topic, set()).discard(track)
            self._dropped.append((topic.settings.name, device))


def _references(rules: Rules) -> list[tuple[FieldRef, bool]]:
    references = []
    for rule in rules.triggers:
        inputs = {name for expression in rule.expressions for name in expression.inputs}
        for name, ref in rule.variables.items():
            references.append(
                (ref, not inputs.isdisjoint((f"prev({name})", f"changed({name})", f"rate({name})")))
            )
        references += [(ref, False) for data in rule.requested_data for ref in data.fields()]
    return [(ref, keeps_previous) for ref, keeps_previous in references if not ref.is_attribute]
