"""Messages from one broker, as the bus entries that they become."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from zlib import crc32

from gateways.mqtt.entries import RECEIPTS, RESENT, RETAINED, YES
from gateways.mqtt.packets import Received
from gateways.mqtt.payloads import encode_messages, excerpt, read_values
from gateways.mqtt.retained import Seen, digest
from gateways.mqtt.subscription import DEVICE, SubscriptionRule, shared, topic_patterns
from infrastructure.errors import InputError
from telemetry.bus.contract import CHECKED, Entry, refusal_entry
from telemetry.devices import MAX_DEVICE_LENGTH, device_name
from telemetry.topics import NO_FIELD

DEVICE_FIELD = "device"
_MAX_CACHED_LENGTH = 300  # an MQTT topic can have 64 kB


@dataclass(frozen=True, slots=True)
class _Route:
    topic: str
    digest: bytes
    device: str | None = None
    naming: dict[str, str] = field(default_factory=dict)  # the device, by its field
    refusal: str = ""


@dataclass(slots=True)
class _Draft:
    topic: str
    options: dict[str, str]
    refusal: str = ""
    bodies: list[bytes] = field(default_factory=list)
    receipts: list[str] = field(default_factory=list)

    def entry(self) -> Entry:
        options = self.options | {RECEIPTS: "".join(self.receipts)}
        if self.refusal:
            entry = refusal_entry(self.topic, self.bodies[0], self.refusal)
            return replace(entry, options=entry.options | options)
        return Entry(self.topic, b"[%b]" % b",".join(self.bodies), options=options | {CHECKED: YES})


class _Drafts:
    """As few entries as keep each device's messages in order. MQTT promises none between publishers."""

    def __init__(self) -> None:
        self.all: list[_Draft] = []
        self._by_topic: dict[tuple[str, bool], int] = {}  # the place of the last that can take more
        self._by_device: dict[str | None, int] = {}
        self._floor = 0  # no message passes one whose device is unknown

    def shared(self, route: _Route, is_retained: bool) -> _Draft:
        device, key = route.device, (route.topic, is_retained)
        earliest = len(self.all) - 1 if device is None else max(self._floor, self._by_device.get(device, 0))
        place = self._by_topic.get(key)
        if place is None or place < earliest:
            place = self._by_topic[key] = len(self.all)
            self.all.append(_Draft(route.topic, {RETAINED: YES} if is_retained else {}))
        if device is None:
            self._floor = place
        self._by_device[device] = place
        return self.all[place]

    def alone(self, draft: _Draft) -> _Draft:
        self._floor = len(self.all)
        self.all.append(draft)
        return draft


@dataclass
class Inbox:
    rules: Sequence[SubscriptionRule]
    device_fields: Mapping[str, str]  # by topic, for those that name their device in another than `device`
    share: str = ""  # the name of the shared subscription, with several connections
    taken_elsewhere: Sequence[SubscriptionRule] = ()  # by another entry for the same broker

    def __post_init__(self) -> None:
        self.filters = frozenset(shared(rule.mqtt_filter, self.share) for rule in self.rules)
        self.topics = topic_patterns(self.rules)
        self._known_route = lru_cache(maxsize=100_000)(self._find_route)

    def entries(
        self, messages: Iterable[Received], seen: Seen, session_was_kept: bool = False
    ) -> list[Entry]:
        drafts, news = _Drafts(), list(self._news(messages, seen, session_was_kept))
        values = read_values([message.payload for message, _ in news])
        for (message, route), value in zip(news, values, strict=True):
            payload, is_retained = message.payload, message.is_retained
            try:
                if route.refusal:
                    raise InputError(route.refusal)
                body = encode_messages(value, route.naming)
            except InputError as mistake:
                reason = f'{mistake} It came on the MQTT topic "{message.topic[:200]}".'
                draft = drafts.alone(_Draft(route.topic, {}, reason))
                body = excerpt(payload)
            else:
                if message.is_resent:  # so that the cacher can drop it unread
                    draft = drafts.alone(_Draft(route.topic, {RETAINED: YES} if is_retained else {}))
                else:
                    draft = drafts.shared(route, is_retained)
            draft.bodies.append(body)
            if message.qos:
                checksum = crc32(payload, crc32(route.digest))
                draft.receipts.append(f" {message.connection}.{message.number}:{checksum:08x}")
                if message.is_resent:
                    draft.options[RESENT] = YES
        return [draft.entry() for draft in drafts.all]

    def _news(
        self, messages: Iterable[Received], seen: Seen, session_was_kept: bool
    ) -> Iterator[tuple[Received, _Route]]:
        for message in messages:
            find = self._known_route if len(message.topic) <= _MAX_CACHED_LENGTH else self._find_route
            route, is_retained = find(message.topic), message.is_retained
            if route is None or (is_retained and message.connection):  # the first connection gets it too
                continue
            were_queued = session_was_kept and message.qos > 0
            # An empty one is how a retained message is cleared.
            if (
                seen.is_news(route.digest, digest(message.payload), is_retained, were_queued)
                and message.payload
            ):
                yield message, route

    def _find_route(self, mqtt_topic: str) -> _Route | None:
        rule = next((rule for rule in self.rules if rule.overlaps(mqtt_topic)), None)
        if rule is None:  # queued for a subscription that has been removed since
            return None
        key, topic = digest(mqtt_topic.encode()), mqtt_topic[:200]
        try:
            topic, device = rule.route(mqtt_topic)
            if any(other.feeds(mqtt_topic, topic) for other in self.taken_elsewhere):
                return None
            return _Route(topic, key, device, {} if device is None else self._naming(topic, device))
        except InputError as mistake:
            return _Route(topic, key, refusal=mistake.message)

    def _naming(self, topic: str, device: str) -> dict[str, str]:
        field = self.device_fields.get(topic, DEVICE_FIELD)
        if field == NO_FIELD:
            raise InputError(shared_topic(topic))
        if device_name(device) is None:
            raise InputError(f"The {DEVICE} level must have 1 to {MAX_DEVICE_LENGTH} printable characters.")
        return {field: device}


def shared_topic(topic: str) -> str:
    return (
        f'The topic "{topic}" is shared (its device field is "{NO_FIELD}"), so all devices would count as '
        f'one. Set its device field to "{DEVICE_FIELD}", or write + for {DEVICE}.'
    )
