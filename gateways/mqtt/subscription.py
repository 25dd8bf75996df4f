"""Which MQTT topics to take, and the topic and device that each one becomes."""

import glob
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import zip_longest

from infrastructure.errors import InputError
from telemetry.topic_names import is_reserved, topic_name

DEVICE = "{device}"
MAX_FILTER_LENGTH = 500
MAX_SUBSCRIPTIONS = 200  # of one broker


@dataclass(frozen=True)
class SubscriptionRule:
    filter: str  # MQTT's, where one `+` may be written as `{device}`
    topic: str = ""  # empty: the MQTT topic, less the device's level

    @cached_property
    def mqtt_filter(self) -> str:
        return self.filter.replace(DEVICE, "+")

    @cached_property
    def device_level(self) -> int | None:
        levels = self.filter.split("/")
        return levels.index(DEVICE) if DEVICE in levels else None

    def tidied(self) -> "SubscriptionRule":
        """As it is stored. Raises InputError."""
        levels = [DEVICE if level.lower() == DEVICE else level for level in self.filter.strip().split("/")]
        try:
            _check_filter(levels)
        except InputError as mistake:
            raise mistake.under("filter") from None
        try:
            topic = topic_name(self.topic) if self.topic.strip() else ""
            rule = SubscriptionRule("/".join(levels), topic)
            if not topic and not any(rule._without_device(levels)):
                raise InputError(f'Nothing is left of "{rule.filter}" to name a topic. Give it a topic.')
            rule.route(rule.mqtt_filter)
        except InputError as mistake:
            raise mistake.under("topic") from None
        return rule

    def overlaps(self, other_filter: str) -> bool:
        """Whether some MQTT topic matches both. A plain topic is a filter too."""
        own, other = self.mqtt_filter, other_filter.replace(DEVICE, "+")
        if own.startswith("$") != other.startswith("$"):  # no wildcard matches a first level such as $SYS
            return False
        for pair in zip_longest(own.split("/"), other.split("/")):
            if "#" in pair:
                return True
            if None in pair or (pair[0] != pair[1] and "+" not in pair):
                return False
        return True

    def route(self, mqtt_topic: str) -> tuple[str, str | None]:
        """The topic and the device of an MQTT topic that matches. Raises InputError."""
        levels = mqtt_topic.split("/")
        topic = self.topic or topic_name("/" + "/".join(self._without_device(levels)))
        if is_reserved(topic):
            raise InputError(f'Only Tidegate publishes on "{topic}".')
        return topic, None if self.device_level is None else levels[self.device_level]

    def feeds(self, mqtt_topic: str, topic: str) -> bool:
        try:
            return self.overlaps(mqtt_topic) and self.route(mqtt_topic)[0] == topic
        except InputError:
            return False

    def doubles(self, other: "SubscriptionRule") -> bool:
        """Whether both can take one message, with no `topic` that keeps the two apart."""
        named, rest = (self, other) if self.topic else (other, self)
        are_apart = named.topic and not any(fnmatchcase(named.topic, each) for each in rest.topic_patterns())
        return self.overlaps(other.filter) and not are_apart

    def topic_patterns(self) -> list[str]:
        """The topics that it feeds, for fnmatch."""
        if self.topic:
            return [glob.escape(self.topic)]
        levels = self._without_device(self.filter.split("/"))
        patterns = ["*" if level in ("+", "#") else glob.escape(level) for level in levels]
        # `a/#` matches `a` too.
        spellings = [patterns, patterns[:-1]] if levels[-1] == "#" else [patterns]
        return ["/" + name for spelling in spellings if (name := "/".join(spelling).strip("/"))]

    def _without_device(self, levels: list[str]) -> list[str]:
        return [level for place, level in enumerate(levels) if place != self.device_level]


def check_beside(rule: SubscriptionRule, others: Sequence[SubscriptionRule]) -> None:
    """Brokers differ on whether a message that matches two filters is sent twice, so none may."""
    if len(others) >= MAX_SUBSCRIPTIONS:
        raise InputError(f"A broker has at most {MAX_SUBSCRIPTIONS} subscriptions. Use wildcards.", "filter")
    for other in others:
        if rule.overlaps(other.filter):
            raise InputError(
                f'"{rule.filter}" and "{other.filter}" can match the same message, which would then be '
                "taken twice. Narrow one of them.",
                "filter",
            )


def topic_patterns(rules: Iterable[SubscriptionRule]) -> list[str]:
    return sorted({pattern for rule in rules for pattern in rule.topic_patterns()})


def shared(mqtt_filter: str, share: str) -> str:
    """The broker sends each message to only one of the connections that subscribe with the same `share`."""
    return f"$share/{share}/{mqtt_filter}" if share else mqtt_filter


def unshared(mqtt_filter: str) -> str:
    return mqtt_filter.split("/", 2)[2] if mqtt_filter.startswith("$share/") else mqtt_filter


def _check_filter(levels: list[str]) -> None:
    text = "/".join(levels)
    if not 0 < len(text) <= MAX_FILTER_LENGTH or not text.isprintable():
        raise InputError(
            f"A filter has 1 to {MAX_FILTER_LENGTH} printable characters, as in fleet/{DEVICE}/temp."
        )
    if levels[0] in ("$share", "$queue"):
        raise InputError(
            f"Tidegate needs every message, so it joins no shared subscription. Drop {levels[0]}. "
            "To spread the load, raise the broker's connections."
        )
    if levels.count(DEVICE) > 1:
        raise InputError(f"Only one level can be {DEVICE}. Write + for the others.")
    if "#" in levels[:-1]:
        raise InputError("# stands for all further levels, so it must come last. Write + for one level.")
    for level in levels:
        if level == "*" or (level not in ("+", "#", DEVICE) and any(sign in level for sign in "+#{}")):
            raise InputError(
                f'"{level}" is not a wildcard. A whole level can be + (any one), {DEVICE} (any one, which '
                "names the device) or # (all the rest)."
            )
