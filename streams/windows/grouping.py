"""Which group a message belongs to, and the tags and device of that group's rows."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import chain, repeat

import orjson

from streams.chains import in_order
from streams.effects import Key
from streams.rule import StreamRule
from telemetry.devices import device_name
from telemetry.fields import ABSENT, read_column, read_field
from telemetry.line_protocol.series import series_of
from telemetry.messages import Payload, Series
from telemetry.topics import NO_FIELD, TopicSettings


class Grouping:
    def __init__(self, rule: StreamRule, device_key: str) -> None:
        self.names = rule.keys
        self.all_tags = rule.all_tags or not rule.interval  # a filter's rows keep their tags
        self.device_key = device_key  # the source's tag or field that names the device, if one does

    @property
    def keeps_device(self) -> bool:
        return bool(self.device_key) and (self.all_tags or self.device_key in self.names)

    def key(self, payload: Payload, series: Series | None) -> Key:
        values = [key_text(read_field(payload, name)) for name in self.names]
        if not self.all_tags:
            return tuple(values)
        if series:
            tags = series.tags
        else:
            tags = (
                {self.device_key: key_text(read_field(payload, self.device_key))} if self.device_key else {}
            )
        return self.key_of_row(tags | dict(zip(self.names, values, strict=True)))

    def keys(self, payloads: list[Payload]) -> Iterable[Key]:
        """`key` for each of these JSON messages."""
        columns: list[Iterable[str]] = []
        for name in sorted({*self.names, self.device_key} - {""}) if self.all_tags else self.names:
            values = read_column(payloads, name)
            texts = values if set(map(type, values)) == {str} else map(key_text, values)
            columns += [repeat(name), texts] if self.all_tags else [texts]
        return zip(*columns, strict=False) if columns else repeat(())

    def is_settled_by(self, tags: Mapping[str, str]) -> bool:
        """Whether all points with these tags fall in one group."""
        return all(name in tags for name in self.names)

    def key_of_row(self, tags: Mapping[str, str]) -> Key:
        if self.all_tags:
            return tuple(chain.from_iterable(sorted(tags.items())))
        return tuple(tags.get(name, "") for name in self.names)

    def tags(self, key: Key) -> dict[str, str]:
        names, values = (key[::2], key[1::2]) if self.all_tags else (self.names, key)
        return dict(zip(names, values, strict=True))

    def series(self, key: Key) -> Series:
        return _series((key[::2], key[1::2]) if self.all_tags else (self.names, key), self.device_key)


@lru_cache(maxsize=2**16)  # so that streams which group alike share it
def _series(names_and_values: tuple[Key, Key], device_key: str) -> Series:
    tags = dict(zip(*names_and_values, strict=True))
    device = device_name(tags.get(device_key))
    return Series(tags, device or series_of({name: value for name, value in tags.items() if value}).device)


def groupings(streams: Iterable[StreamRule], topics: Mapping[str, TopicSettings]) -> dict[str, Grouping]:
    """By stream name. A row's device passes down a chain for as long as each stream groups by it."""
    inherited: dict[str, str] = {}
    found = {}
    for rule in in_order(streams):
        field = topics[rule.source].device_field if rule.source in topics else ""
        device_key = inherited.get(rule.source, "") if field in ("", NO_FIELD) else field
        found[rule.name] = grouping = Grouping(rule, device_key)
        if grouping.keeps_device:
            inherited.setdefault(rule.target, device_key)
    return found


def key_text(value: object) -> str:
    """As with devices, 7, 7.0 and "7" are one key."""
    if type(value) is str:
        return value
    if value is ABSENT or value is None:
        return ""
    return device_name(value) or orjson.dumps(value, default=str).decode()
