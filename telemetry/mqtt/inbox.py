"""Messages from one broker, as the bus entries that they become."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

from telemetry.bus.contract import Entry
from telemetry.errors import InputError
from telemetry.mqtt.payloads import encode_messages
from telemetry.mqtt.retained import Seen, digest
from telemetry.mqtt.subscription import DEVICE, SubscriptionRule
from telemetry.topics import LONGEST_DEVICE, NO_FIELD, device_name

DEVICE_FIELD = "device"
_LONGEST_CACHED = 300  # an MQTT topic can have 64 kB
_EXCERPT = 4000  # bytes of a rejected message, which is more than its list shows


@dataclass(slots=True)
class Received:
    topic: str
    payload: bytes
    is_retained: bool = False  # sent because of a subscription, not because it was just published
    changes_were_queued: bool = False  # the broker kept this topic's messages while Tidegate was away


@dataclass(frozen=True, slots=True)
class _Route:
    topic: str
    device: dict[str, str]
    digest: bytes
    refusal: str = ""


class Inbox:
    def __init__(self, rules: Sequence[SubscriptionRule], device_fields: Mapping[str, str]) -> None:
        """`device_fields` is by topic, for those that name their device in another field than `device`."""
        self.rules, self.device_fields = rules, device_fields
        self.filters = frozenset(rule.mqtt_filter for rule in rules)
        self._known_route = lru_cache(maxsize=100_000)(self._find_route)

    def entries(self, messages: Iterable[Received], seen: Seen) -> list[Entry]:
        """In the order of arrival. Neighbours on one topic share an entry."""
        entries = []
        for topic, run in groupby(self._read(messages, seen), lambda item: item[0]):
            if topic:
                entries.append(Entry(topic, b"[%b]" % b",".join(item[1] for item in run)))
            else:
                entries += [Entry("", body, "rejected", options=options) for _, body, options in run]
        return entries

    def _read(self, messages: Iterable[Received], seen: Seen) -> Iterator[tuple[str, bytes, dict[str, str]]]:
        for message in messages:
            find = self._known_route if len(message.topic) <= _LONGEST_CACHED else self._find_route
            route = find(message.topic)
            if route is None:  # queued for a subscription that has been removed since
                continue
            is_news = seen.is_news(
                route.digest, digest(message.payload), message.is_retained, message.changes_were_queued
            )
            if not is_news or not message.payload:  # an empty one is how a retained message is cleared
                continue
            try:
                if route.refusal:
                    raise InputError(route.refusal)
                yield route.topic, encode_messages(message.payload, route.device), {}
            except InputError as mistake:
                reason = f'{mistake} It came on the MQTT topic "{message.topic[:200]}".'
                yield "", message.payload[:_EXCERPT], {"topic": route.topic, "reason": reason}

    def _find_route(self, mqtt_topic: str) -> _Route | None:
        rule = next((rule for rule in self.rules if rule.overlaps(mqtt_topic)), None)
        if rule is None:
            return None
        key, topic = digest(mqtt_topic.encode()), mqtt_topic[:200]
        try:
            topic, device = rule.route(mqtt_topic)
            return _Route(topic, {} if device is None else self._naming(topic, device), key)
        except InputError as mistake:
            return _Route(topic, {}, key, mistake.message)

    def _naming(self, topic: str, device: str) -> dict[str, str]:
        field = self.device_fields.get(topic, DEVICE_FIELD)
        if field == NO_FIELD:
            raise InputError(shared_topic(topic))
        if device_name(device) is None:
            raise InputError(f"The {DEVICE} level must have 1 to {LONGEST_DEVICE} printable characters.")
        return {field: device}


def shared_topic(topic: str) -> str:
    return (
        f'The topic "{topic}" is shared (its device field is "{NO_FIELD}"), so all devices would count as '
        f'one. Set its device field to "{DEVICE_FIELD}", or write + for {DEVICE}.'
    )
