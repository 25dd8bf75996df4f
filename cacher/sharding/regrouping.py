"""Deals the stored state out anew. All shards must have read exactly the same messages, and have one clock."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from cacher.engine import Rules
from cacher.engine.contract import Records, SavedDevice
from cacher.sharding.plan import BY_DEVICE, FIRST_DEVICE_SHARD, Plan
from cacher.sharding.share import COPIES, SHADOW_ID, Share, copy_key
from infrastructure.times import EARLIEST
from streams.windows.checkpoint import Checkpoint, state_name
from streams.windows.grouping import groupings
from streams.windows.stream import Context
from streams.windows.windowed import WindowedStream
from telemetry.bus.contract import MAIN_SHARD
from telemetry.outages import Outages
from telemetry.reading.reader import SERIES
from telemetry.topics import NO_FIELD

_OF_TRIGGER_AND_DEVICE = ("episode", "late", "spans")
_OF_TOPIC = ("topic", "search", "clock")


def regroup(stored: Mapping[int, Records], old: Plan, new: Plan, rules: Rules) -> dict[int, Records]:
    """By shard. Copies of last values are left to `with_copy` and `copies_for`."""
    dealer = _Dealer(stored, old, new, rules)
    for section in {section for records in stored.values() for section in records}:
        if section in _OF_TRIGGER_AND_DEVICE:
            dealer.deal_by_trigger_and_device(section)
        elif section in _OF_TOPIC:
            dealer.deal_by_topic(section)
        elif section != COPIES:
            getattr(dealer, f"deal_{section}")()  # so that a new section cannot be dropped unnoticed
    return {number: dict(records) for number, records in dealer.dealt.items()}


def with_copy(own: list[Any], copy: list[Any]) -> list[Any]:
    """A device's state, as `TopicState.saved` has it, with the fields that the main shard kept as well."""
    stamp, usual, others, *rest = own
    usual = {name: value for name, value in usual.items() if name not in copy[2]} | copy[1]
    others = {name: value for name, value in others.items() if name not in copy[1]} | copy[2]
    if len(copy) > 8 and len(rest) > 5 and (run := copy[8]):  # late readings
        rest[5] = [with_copy(rest[5][0], run[0]), *rest[5][1:]] if rest[5] else run
    return [stamp, usual, others, *rest]


def topics_with_copies(plan: Plan) -> list[str]:
    return [name for name, way in plan.split.items() if plan.copied.get(name) or way[0] in (NO_FIELD, SERIES)]


def copies_for(plan: Plan, devices: Iterable[SavedDevice]) -> dict[int, dict[str, Any]]:
    copies: dict[int, dict[str, Any]] = defaultdict(dict)
    for one in devices:
        holders = [MAIN_SHARD] if plan.copied.get(one.topic) else []
        for number in holders + ([] if one.device else [*range(FIRST_DEVICE_SHARD + 1, plan.shards.stop)]):
            copies[number][copy_key(one.topic, one.device)] = one.values, one.saved
    return copies


class _Dealer:
    def __init__(self, stored: Mapping[int, Records], old: Plan, new: Plan, rules: Rules) -> None:
        self.stored, self.old, self.new, self.rules = dict(sorted(stored.items())), old, new, rules
        self.shares = [Share(new, number) for number in new.shards]
        self.dealt: dict[int, Records] = {number: defaultdict(dict) for number in new.shards}
        # The main shard gets a trigger that is gone, and ends its events.
        self.places = {rule.key: BY_DEVICE if new.device_shards else MAIN_SHARD for rule in rules.triggers}
        self.places |= {key: shard for key, (shard, _) in new.triggers.items()}

    def deal_by_trigger_and_device(self, section: str) -> None:
        for number, records in self._of(section):
            for name, value in records.items():
                key, _, device = name.partition(" ")
                for to in self._shards_for(key, device) if device or number <= FIRST_DEVICE_SHARD else ():
                    is_shadow = not device and to > FIRST_DEVICE_SHARD and "event_id" in value
                    self.dealt[to][section][name] = value | {"event_id": SHADOW_ID} if is_shadow else value

    def deal_by_topic(self, section: str) -> None:
        merged = {}
        for number, records in self._of(section):
            for name, value in records.items():
                topic, _, device = name.partition("\n")
                if name not in merged or self.old.owner(topic, device) == number:
                    merged[name] = value
        for name, value in merged.items():
            topic, _, device = name.partition("\n")
            for share in self.shares:
                reads = section != "clock" or share.is_by_device or not share.skips(topic)
                if reads and share.knows(topic) and share.has_device(device):
                    self.dealt[share.number][section][name] = value

    def deal_quota(self) -> None:
        for _, records in self._of("quota"):
            for key, used in records.items():
                for to in self._shards_for(key, None):
                    self.dealt[to]["quota"][key] = max(used, self.dealt[to]["quota"].get(key, used))

    def deal_points(self) -> None:
        """Their digests do not say whose they are, so every shard gets all."""
        blocks = [
            (int(name) - newest, tuple(block))
            for _, records in self._of("points")
            for newest in [max(map(int, records))]
            for name, block in records.items()
        ]
        distinct = dict.fromkeys(block for _, block in sorted(blocks))
        for records in self.dealt.values():
            records["points"] = {str(number): list(block) for number, block in enumerate(distinct)}

    def deal_cacher(self) -> None:
        for number, records in self.dealt.items():
            kept = ("last_proof", "corrections") if number == MAIN_SHARD else ("last_proof",)
            records["cacher"] = {
                name: value
                for name, value in self.stored[MAIN_SHARD].get("cacher", {}).items()
                if name in kept
            }

    def deal_engine(self) -> None:
        """Where shards last saw different rules, those count as edited."""
        logic: dict[str, list[str]] = {}
        attributes: dict[str, str] = {}
        listed: dict[str, Any] = {}
        for _, records in self._of("engine"):
            seen = records.get("rules", {"logic": {}, "attributes": {}, "listed": {}})
            for key, parts in seen["logic"].items():
                logic[key] = [
                    one if one == other else ""
                    for one, other in zip(parts, logic.get(key, parts), strict=True)
                ]
            for device, digest in seen["attributes"].items():
                attributes[device] = digest if attributes.get(device, digest) == digest else ""
            listed = seen["listed"] | listed
        for share in self.shares:
            own = {
                "logic": {
                    key: one for key, one in logic.items() if self.places.get(key, MAIN_SHARD) == share.place
                },
                "attributes": {device: one for device, one in attributes.items() if share.has_device(device)},
                "listed": {device: one for device, one in listed.items() if share.has_device(device)},
            }
            self.dealt[share.number]["engine"] = self.stored[MAIN_SHARD].get("engine", {}) | {"rules": own}

    def deal_samples(self) -> None:
        """A shard forgets the series that none of its triggers uses."""
        series: dict[str, list[Any]] = defaultdict(list)
        whole = {name.partition(" ")[0] for name in self.stored[MAIN_SHARD].get("samples", {})}
        for number, records in self._of("samples"):
            for name in sorted(records, key=lambda name: int(name.partition(" ")[2])):
                if (key := name.partition(" ")[0]) not in whole or number == MAIN_SHARD:
                    series[key].append(
                        _samples_of(records[name], bool) if number > FIRST_DEVICE_SHARD else records[name]
                    )
        for share in self.shares:
            for key, parts in series.items():
                own = (_samples_of(record, share.has_device) for record in parts)
                self.dealt[share.number]["samples"] |= {
                    f"{key} {number}": one for number, one in enumerate(own)
                }

    def deal_window(self) -> None:
        grouping_of = groupings(self.rules.streams, {topic.name: topic for topic in self.rules.topics})
        for rule in (rule for rule in self.rules.streams if rule.interval):
            stream, grouping = WindowedStream(rule, Context(Outages())), grouping_of[rule.name]
            stream.configure(rule, grouping, 0, 0, set())
            state, groups, forgotten_to = stream.state, dict[Any, Any](), EARLIEST
            for _, records in self._of("window"):
                state.groups = {}
                Checkpoint(state_name(rule), state).restore(records)
                groups, forgotten_to = state.groups | groups, max(forgotten_to, state.forgotten_to)
            place = self.new.streams[rule.name][0] if self.new.device_shards else MAIN_SHARD
            for share in (share for share in self.shares if share.place == place):
                state.groups = {
                    key: one for key, one in groups.items() if share.has_device(grouping.series(key).device)
                }
                state.log, state.forgotten_to = None, forgotten_to
                self.dealt[share.number]["window"] |= Checkpoint(state_name(rule), state).take_changes()

    def _of(self, section: str) -> list[tuple[int, dict[str, Any]]]:
        return [(number, records[section]) for number, records in self.stored.items() if records.get(section)]

    def _shards_for(self, key: str, device: str | None) -> Iterable[int]:
        if (place := self.places.get(key, MAIN_SHARD)) != BY_DEVICE:
            return [place]
        return [self.new.shard_of(device)] if device else range(FIRST_DEVICE_SHARD, self.new.shards.stop)


def _samples_of(record: dict[str, Any], is_wanted: Callable[[Any], bool]) -> dict[str, Any]:
    if "journal" in record:
        values = iter(record["journal"])
        samples = zip(values, values, values, strict=True)
        return {"journal": [value for sample in samples if is_wanted(sample[0]) for value in sample]}
    windows = [window for window in record["windows"] if is_wanted(window[0])]
    return {"windows": windows, "size": record["size"] * len(windows) // max(len(record["windows"]), 1)}
