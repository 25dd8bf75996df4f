"""The topics that the engine knows: their settings, their room for devices, and what of them is to be saved."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from cacher.engine.contract import Records, Rules, SavedState, StateChanges
from data_collection.firing.last_values import TopicState
from infrastructure.errors import InputError
from telemetry.capacity import why_no_new_device, why_no_new_topic
from telemetry.devices import DeviceSettings
from telemetry.expressions import Kind
from telemetry.messages import Batch, Rejection
from telemetry.reading.clocks import LocalClock
from telemetry.reading.reader import EVENTS_SETTINGS, TopicReader, read_devices
from telemetry.topic_names import name_clash, pulsar_name, topic_name
from telemetry.topics import TopicSettings


class Topics:
    def __init__(self, keeps_values: bool) -> None:
        self.by_key: dict[str, TopicState] = {}
        self.learned: dict[str, TopicSettings] = {}
        self._keeps_values = keeps_values
        self._stored: dict[
            TopicState, TopicSettings
        ] = {}  # as the rules have them, or as reported in `learned`
        self._nameless: set[TopicState] = set()  # rules know them only by their Pulsar names
        self._sizes: dict[TopicState, int] = {}  # in devices, as last counted
        self._devices = 0
        self._retired: set[str] = set()
        self._census_is_old = False
        self._dropped: list[tuple[str, str | None]] = []
        self._records: Records = {"topic": {}, "search": {}, "clock": {}}

    def configure(self, rules: Rules) -> None:
        listed, watched = _listed(rules), _watched(rules)
        names = {
            ref.topic_key: ref.topic for rule in rules.triggers for ref in rule.fields if ref.topic[0] == "/"
        }
        for key in self.by_key.keys() - listed.keys() - watched.keys():
            gone = self.by_key.pop(key)
            self._forget(gone, gone.settings.name)
            self.drop_devices(gone, list(gone.states))
        self._stored, self._nameless, self._census_is_old = {}, set(), True
        for key in listed | watched:
            topic = self.by_key.get(key) or self._add(key, TopicSettings(names.get(key) or topic_name(key)))
            name = topic.settings.name if topic.keyed_by else names.get(key, topic.settings.name)
            topic.reader.configure(listed.get(key) or TopicSettings(name))
            if key in listed:
                self._stored[topic] = topic.settings
            elif key not in names and not topic.keyed_by:
                self._nameless.add(topic)
            if topic.keyed_by and topic.settings.name != name:
                self._store_as_renamed(topic, name)
            topic.watch(watched.get(key, {}))

    def named(self, name: str) -> TopicState:
        """Raises InputError for a topic that cannot take messages."""
        topic = self.by_key.get(key := pulsar_name(name))
        if topic is None:
            if reason := why_no_new_topic(len(self.by_key)):
                raise InputError(reason)
            return self._add(key, TopicSettings(name))
        if topic in self._nameless:
            self._nameless.remove(topic)
            topic.reader.configure(replace(topic.settings, name=name))
        elif topic.settings.name != name:
            raise InputError(name_clash(name, topic.settings.name))
        return topic

    def with_room(self, topic: TopicState, batch: Batch) -> Iterator[Batch | Rejection]:
        """Rejects the new devices that there is no room for. Events always have room, as their devices were let in."""
        on_topic, count = len(topic.states), len(batch.payloads)
        if topic.settings is EVENTS_SETTINGS or not why_no_new_device(
            on_topic + count, self._devices + count
        ):
            yield batch
            return
        new, kept = set[str](), []
        for place, device in enumerate(batch.devices or ()):
            if not (device is None or device in topic.states or device in new or device in self._retired):
                if reason := why_no_new_device(on_topic + len(new), self._devices + len(new)):
                    yield Rejection(
                        batch.topic, batch.received_at(place), reason, batch.payloads[place], device
                    )
                    continue
                new.add(device)
            kept.append(place)
        if kept:
            yield batch if len(kept) == count else batch.only(kept)

    def count_devices(self, topic: TopicState) -> None:
        change = len(topic.states) - self._sizes.get(topic, 0)
        if change and topic.settings.name != EVENTS_SETTINGS.name:
            self._sizes[topic], self._census_is_old = len(topic.states), True
            self._devices += change

    def drop_retired(self, devices: Iterable[DeviceSettings]) -> None:
        self._retired = {device.name for device in devices if device.retired}
        for topic in self.by_key.values() if self._retired else ():
            self.drop_devices(topic, [name for name in self._retired if name in topic.states])

    def drop_devices(self, topic: TopicState, devices: list[str | None]) -> None:
        for device in devices:
            topic.touched.discard(topic.states.pop(device))
            self._dropped.append((topic.settings.name, device))
            if topic.reader.clocks.by_device.pop(device or "", None):
                self._records["clock"][f"{topic.settings.name}\n{device or ''}"] = None
        self.count_devices(topic)

    def settle(self, topic: TopicState) -> None:
        """State that rests on another device field or time field than the reader's cannot stay as it is."""
        reader = topic.reader
        if self._stored.get(topic) != topic.settings:
            self.learned[topic.settings.name] = self._stored[topic] = topic.settings
        # While the time field is being found again, the times so far stand.
        timed_by = reader.timed_by or ("" if topic.settings.time_field else topic.timed_by)
        if (reader.keyed_by, timed_by) != (topic.keyed_by, topic.timed_by):
            if reader.keyed_by != topic.keyed_by:
                self.drop_devices(topic, list(topic.states))
            topic.keyed_by, topic.timed_by = reader.keyed_by, timed_by
            self._records["topic"][topic.settings.name] = reader.keyed_by, timed_by
            for state in topic.states.values():
                state.trusts_next = True
                topic.must_save(state)

    def take_changes(self) -> StateChanges:
        changes = StateChanges(self._records, self._dropped, {})
        self._records, self._dropped = {section: {} for section in self._records}, []
        for topic in self.by_key.values():
            reader = topic.reader
            if topic.touched:
                changes.devices[topic], topic.touched = topic.touched, set()
            if reader.search.has_changed:
                changes.records["search"][topic.settings.name] = reader.search.saved()
                reader.search.has_changed = False
            for device, clock in reader.clocks.take_changes().items() if reader.clocks.changed else ():
                changes.records["clock"][f"{topic.settings.name}\n{device}"] = clock
        if self._census_is_old:
            changes.census, self._census_is_old = self._census(), False
        return changes

    def restore(self, saved: SavedState, rules: Rules) -> None:
        listed, watched, searches = _listed(rules), _watched(rules), saved.records.get("search", {})
        for name, (keyed_by, timed_by) in saved.records.get("topic", {}).items():
            key = pulsar_name(name)
            settings = listed[key] if key in listed and listed[key].name == name else TopicSettings(name)
            topic = self.by_key[key] = TopicState(
                TopicReader(settings, searches.get(name)), self._keeps_values
            )
            topic.keyed_by = topic.reader.keyed_by = keyed_by
            topic.timed_by = timed_by
            topic.watch(watched.get(key, {}))
        for key, clock in saved.records.get("clock", {}).items():
            name, _, device = key.partition("\n")
            self.named(name).reader.clocks.by_device[device] = LocalClock(**clock)
        for one in saved.devices:
            self.named(one.topic).restore(one.device, one.values, one.saved).simulated = one.simulated
        for last, batch in saved.unsaved:
            self._catch_up(self.named(batch.topic), batch, last - len(batch.payloads) + 1)
        for topic in self.by_key.values():
            self.count_devices(topic)

    @staticmethod
    def _catch_up(topic: TopicState, batch: Batch, first: int) -> None:
        columns = (
            batch.payloads,
            read_devices(batch, topic.keyed_by),
            batch.times or (),
            batch.received_each(),
        )
        for position, (payload, device, time, received) in enumerate(zip(*columns, strict=True), first):
            if (state := topic.states.get(device)) and position > state.saved_at:
                topic.store(state, payload, min(time, received), received, batch.origin)
                topic.touched.add(state)

    def _add(self, key: str, settings: TopicSettings) -> TopicState:
        self._census_is_old = True
        return self.by_key.setdefault(key, TopicState(TopicReader(settings), self._keeps_values))

    def _census(self) -> dict[str, str | int]:
        most, name = max(
            ((size, topic.settings.name) for topic, size in self._sizes.items() if size), default=(0, "")
        )
        return {
            "topics": len(self.by_key),
            "devices": self._devices,
            "fullest": name,
            "devices_on_fullest": most,
        }

    def _forget(self, topic: TopicState, name: str) -> None:
        self._records["topic"][name] = self._records["search"][name] = None
        self._records["clock"] |= {f"{name}\n{device}": None for device in topic.reader.clocks.by_device}

    def _store_as_renamed(self, topic: TopicState, old_name: str) -> None:
        """`/a/b` and `/a_b` have one key, but the state is stored by name."""
        self._forget(topic, old_name)
        self._records["topic"][topic.settings.name] = topic.keyed_by, topic.timed_by
        topic.reader.clocks.changed.update(topic.reader.clocks.by_device)
        self._dropped += [(old_name, device) for device in topic.states]
        for state in topic.states.values():
            topic.must_save(state)


def _listed(rules: Rules) -> dict[str, TopicSettings]:
    return {pulsar_name(settings.name): settings for settings in (*rules.topics, EVENTS_SETTINGS)}


def _watched(rules: Rules) -> dict[str, dict[str, bool]]:
    """By topic key and field: whether a rule needs its previous value."""
    watched: dict[str, dict[str, bool]] = {}
    for rule in rules.triggers:
        inputs = [one for expression in rule.expressions for one in expression.all_inputs.values()]
        with_previous = {rule.variables[one.variable] for one in inputs if one.needs_previous}
        across = [argument for one in inputs if one.kind is Kind.FLEET for argument in one.arguments]
        with_previous |= {rule.variables[name] for argument in across for name in argument.variables}
        for ref in rule.fields:
            fields = watched.setdefault(ref.topic_key, {})
            fields[ref.field] = ref in with_previous or fields.get(ref.field, False)
    return watched
