"""`notifications:` says whom to tell about which events."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any

from data_collection.effects import LEVELS
from data_collection.notifications.rule import NotificationRule, UnlessOpen, attribute_names
from infrastructure.errors import InputError, suggestion
from telemetry.where import Where
from workbench.rules.nodes import Node, NodeSettings
from workbench.rules.section import HIDDEN, RulesFile, Section, hide_secret, save_changes, without_defaults


def _as_entry(rule: NotificationRule) -> dict[str, Any]:
    return {setting.name: getattr(rule, setting.name) for setting in fields(rule)} | {
        "event_types": sorted(rule.event_types),
        "where": rule.where.as_mapping(),
        "unless_open": rule.unless_open and rule.unless_open.as_mapping(),
        "group_by": list(rule.group_by),
    }


_DEFAULTS = _as_entry(NotificationRule())


@dataclass(frozen=True, slots=True)
class NotificationEntry:
    name: str
    service_url: str = field(repr=False)
    is_active: bool
    rule: NotificationRule


class Notifications(Section[NotificationEntry]):
    key = "notifications"
    noun = "notification"
    order = 90

    def read_entry(self, node: Node) -> Iterator[tuple[str, NotificationEntry]]:
        required = ("name", "service_url")
        given = node.settings("a notification", (*required, "is_active", *_DEFAULTS), required)
        rule = NotificationRule(**{name: _read(given, name) for name in _DEFAULTS if name in given})
        name = given["name"].text()
        with node.locating(f'notification "{name}"'):
            rule.check()
        is_active = given.flag("is_active", True)
        yield name, NotificationEntry(name, given["service_url"].text().strip(), is_active, rule)

    def stored(self) -> dict[str, Any]:
        from data_collection.notifications.models import Notification

        entries = {}
        for row in Notification.objects.prefetch_related("event_types"):
            entries[row.name] = without_defaults(
                {"name": row.name, "service_url": hide_secret(row.service_url), "is_active": row.is_active}
                | _as_entry(row.to_rule()),
                **_DEFAULTS | {"is_active": True},
            )
        return entries

    def save(self, item: NotificationEntry) -> None:
        from data_collection.models import EventType
        from data_collection.notifications.models import Notification, find
        from telemetry.models import Schedule

        row = Notification.objects.filter(name=item.name).first() or Notification(name=item.name)
        if item.service_url == HIDDEN and not row.pk:
            raise InputError(
                f"its service_url is {HIDDEN}, but none is stored under this name. "
                "Write the URL, or ${TIDEGATE_SECRET_NAME} to take it from the environment.",
                "service_url",
            )
        columns = _as_entry(item.rule) | {
            "where": str(item.rule.where),
            "group_by": ", ".join(item.rule.group_by),
            "schedule": find(Schedule, "name", item.rule.schedule),
        }
        wanted = set(columns.pop("event_types"))
        types = dict(EventType.objects.values_list("name", "pk"))
        if unknown := min(wanted - types.keys(), default=None):
            hint = suggestion(unknown, types) or " List it under event_types."
            raise InputError(f'there is no event type "{unknown}".{hint}', "event_types")
        url = row.service_url if item.service_url == HIDDEN else item.service_url
        save_changes(row, service_url=url, is_active=item.is_active, **columns)
        row.event_types.set(types[name] for name in wanted)

    def prune(self, names: list[str], file: RulesFile) -> None:
        from data_collection.notifications.models import Notification

        Notification.objects.filter(name__in=names).delete()


def read_where(node: Node) -> Where:
    with node.locating("where"):
        return Where.parse(node.value)


def _read(given: NodeSettings, name: str) -> Any:
    if name == "where":
        return read_where(given[name])
    if name in ("group_by", "unless_open"):
        with given[name].locating(name):
            return (attribute_names if name == "group_by" else UnlessOpen.parse)(given[name].value)
    if name == "event_types":
        return frozenset(given[name].texts())
    if name == "level":
        return given.choice(name, LEVELS, "a level")
    return given.flag(name) if isinstance(_DEFAULTS[name], bool) else given.text(name)


SECTION = Notifications()
