"""`streams:` lists CREATE STREAM statements, each by itself or with its settings."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from cacher.engine import Rules
from infrastructure.errors import InputError
from streams.chains import in_order
from streams.forward_target import check_credentials, write_url
from streams.rule import StreamRule, parse_stream
from workbench.rules.nodes import Node
from workbench.rules.section import HIDDEN, RulesFile, Section, hide_secret, save_changes, without_defaults

SETTINGS = ("statement", "description", "is_active", "forward_url", "forward_credentials")


@dataclass(frozen=True, slots=True)
class StreamEntry:
    rule: StreamRule
    settings: dict[str, Any] = field(repr=False)


class Streams(Section[StreamEntry]):
    key = "streams"
    noun = "stream"
    order = 50
    prunes_first = True

    def read_entry(self, node: Node) -> Iterator[tuple[str, StreamEntry]]:
        whole = node if node.is_mapping else replace(node, content={"statement": node})
        given = whole.settings("a stream", SETTINGS, ["statement"])
        settings: dict[str, Any] = {name: given.text(name).strip() for name in SETTINGS}
        settings["is_active"] = given.flag("is_active", True)
        with given["statement"].locating("in the stream's statement"):
            rule = parse_stream(settings["statement"])
        if settings["forward_url"]:
            write_url(settings["forward_url"], rule.target)
            check_credentials(settings["forward_credentials"])
        elif settings["forward_credentials"]:
            raise InputError('"forward_credentials" needs "forward_url".', "forward_credentials")
        yield rule.name, StreamEntry(rule, settings)

    def add_to(self, rules: Rules, file: RulesFile) -> Rules:
        active = [item.rule for item in file.items(self.key) if item.settings["is_active"]]
        return replace(rules, streams=tuple(in_order(active)))

    def stored(self) -> dict[str, Any]:
        from streams.models import Stream

        entries = {}
        for stream in Stream.objects.all():
            settings = without_defaults({name: getattr(stream, name) for name in SETTINGS}, is_active=True)
            if stream.forward_credentials:
                settings["forward_credentials"] = hide_secret(stream.forward_credentials)
            entries[stream.name] = settings if len(settings) > 1 else stream.statement
        return entries

    def save(self, item: StreamEntry) -> None:
        from streams.models import Stream

        stream = Stream.objects.filter(name=item.rule.name).first() or Stream()
        settings = dict(item.settings)
        if settings["forward_credentials"] == HIDDEN:
            if not stream.forward_credentials or stream.forward_url != settings["forward_url"]:
                raise InputError(
                    f"The credentials are {HIDDEN}, but none are stored for this URL. "
                    "Write them, or ${TIDEGATE_SECRET_NAME} to take them from the environment.",
                    "forward_credentials",
                )
            del settings["forward_credentials"]
        save_changes(stream, **settings)

    def prune(self, names: list[str], file: RulesFile) -> None:
        from streams.models import Stream

        Stream.objects.filter(name__in=names).delete()


SECTION = Streams()
