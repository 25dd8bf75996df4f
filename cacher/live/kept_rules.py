"""The rules that several shards work with, kept by revision.

The tables of rules hold only the newest. But a change may have to wait for a cut, and a shard that starts
meanwhile needs the rules from before it: to reach the cut, and to end what the change ends.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any, TypeVar

import orjson

from cacher.engine import Rules
from cacher.live.storage import RulesNow, save_records
from cacher.models import StateRecord
from cacher.sharding.plan import Plan
from data_collection.requested_data import RequestedDataRule
from data_collection.trigger_rule import EXPRESSIONS, TriggerRule
from infrastructure.errors import InputError
from streams.rule import StreamRule, parse_stream
from telemetry.devices import DeviceSettings
from telemetry.expressions import Expression, parse_expression
from telemetry.fields import FieldRef
from telemetry.reading.formulas import Formulas, parse_formulas
from telemetry.schedules import ScheduleTimes
from telemetry.topic_names import pulsar_name
from telemetry.topics import TopicSettings
from telemetry.zones import Ring, ZoneShape

REVISION = "revision"  # in the section "cacher": that of the rules with which a shard last committed
_SECTION, _NO_SHARD = "rules", -1
_Rule = TypeVar("_Rule")


def rules_in_force(plan: Plan, now: RulesNow, own: RulesNow | None, is_regrouping: bool) -> RulesNow:
    """Those of `now`, unless they have to wait for a cut. The rules' lock must be held, so that all shards agree."""
    newest = max(_kept(), default=None)
    if newest == now.revision:
        return now
    if newest is not None:
        before = (
            with_learned(own.rules, now.rules) if own and own.revision == newest else kept_rules(newest, now)
        )
        if before and (is_regrouping or plan.needs_cut(before, now.rules, now.followed)):
            return now._replace(revision=newest, rules=before)
    keep(now)
    return now


def keep(now: RulesNow) -> None:
    """It forgets those that every shard has left behind."""
    oldest = min(committed_revisions(), default=now.revision)
    records: dict[str, Any] = {str(revision): None for revision in _kept() if revision < oldest}
    records[str(now.revision)] = orjson.Fragment(dump_rules(now.rules))
    save_records(_NO_SHARD, {_SECTION: records})


def kept_rules(revision: int | None, now: RulesNow) -> Rules | None:
    row = StateRecord.objects.filter(section=_SECTION, key=str(revision)).first()
    return with_learned(read_rules(bytes(row.value)), now.rules) if row else None


def committed_revisions() -> set[int]:
    stored = StateRecord.objects.filter(section="cacher", key=REVISION)
    return set(map(orjson.loads, stored.values_list("value", flat=True)))


def with_learned(before: Rules, now: Rules) -> Rules:
    """What is found in messages raises no revision, and an engine drops a topic that is not listed."""
    topics = {pulsar_name(topic.name): topic for topic in now.topics}
    for topic in before.topics:
        found = topics.get(key := pulsar_name(topic.name), topic)
        topics[key] = replace(
            topic,
            device_field=topic.device_field or found.device_field,
            time_field=topic.time_field or found.time_field,
        )
    return replace(before, topics=tuple(topics.values()))


def dump_rules(rules: Rules) -> bytes:
    return orjson.dumps(rules, default=_plain, option=orjson.OPT_PASSTHROUGH_DATACLASS)


def read_rules(text: bytes) -> Rules:
    kept = orjson.loads(text)
    return Rules(
        topics=_valid(_topic, kept["topics"]),
        triggers=_valid(_trigger, kept["triggers"]),
        event_types=kept["event_types"],
        devices=tuple(DeviceSettings(**_with_tuples(one)) for one in kept["devices"]),
        zones=_valid(_zone, kept["zones"]),
        streams=_valid(lambda one: replace(parse_stream(one["statement"]), **one), kept["streams"]),
        schedules=_valid(lambda one: ScheduleTimes(**_with_tuples(one)), kept["schedules"]),
    )


def _kept() -> list[int]:
    return list(map(int, StateRecord.objects.filter(section=_SECTION).values_list("key", flat=True)))


def _plain(part: Any) -> Any:
    if isinstance(part, Expression):
        return part.text
    if isinstance(part, Formulas):
        return part.texts
    if isinstance(part, StreamRule):
        return {name: getattr(part, name) for name in ("statement", "serial", "changed_at", "earlier_rows")}
    return {one.name: getattr(part, one.name) for one in fields(part) if one.init}


def _valid(build: Callable[[Any], _Rule], kept: Iterable[Any]) -> tuple[_Rule, ...]:
    """As when they are loaded from their tables, one that no longer validates is left out."""
    built = []
    for one in kept:
        with suppress(InputError):
            built.append(build(one))
    return tuple(built)


def _with_tuples(kept: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if type(value) is list else value for name, value in kept.items()}


def _topic(kept: dict[str, Any]) -> TopicSettings:
    return TopicSettings(**_with_tuples(kept | {"formulas": parse_formulas(kept["formulas"])}))


def _trigger(kept: dict[str, Any]) -> TriggerRule:
    refs = {name: FieldRef(**ref) for name, ref in kept["variables"].items()}
    parts = {name: kept[name] and parse_expression(kept[name], refs) for name in EXPRESSIONS} | {
        "variables": refs,
        "levels": [(level, parse_expression(text, refs)) for level, text in kept["levels"]],
        "requested_data": [RequestedDataRule(**one) for one in kept["requested_data"]],
    }
    return TriggerRule(**_with_tuples(kept | parts))


def _zone(kept: dict[str, Any]) -> ZoneShape:
    polygons = (
        tuple(Ring(**ring | {"points": tuple(map(tuple, ring["points"]))}) for ring in rings)
        for rings in kept["polygons"]
    )
    return ZoneShape(kept["name"], tuple(polygons))
