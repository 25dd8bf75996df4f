"""`mqtt:` lists the brokers to take messages from, each with its subscriptions."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from data_collection.requested_data import refuse_to_lose_broker
from gateways.mqtt.access import PROTOCOLS, SECRETS
from gateways.mqtt.address import parse_address
from gateways.mqtt.subscription import SubscriptionRule, check_beside
from infrastructure.errors import InputError
from workbench.rules.nodes import Node, NodeSettings
from workbench.rules.section import (
    HIDDEN,
    Entry,
    RulesFile,
    Section,
    hide_secret,
    save_changes,
    without_defaults,
)

_TEXTS = ("client_id", "username", "password", "ca_certificate", "client_certificate", "client_key")
_DEFAULTS = {"is_active": True, "protocol": PROTOCOLS[0], "connections": 1, **dict.fromkeys(_TEXTS, "")}
_OTHER_SPELLINGS = {"5.0": "5", "311": "3.1.1"}


@dataclass(frozen=True, slots=True)
class BrokerEntry:
    name: str
    columns: dict[str, Any] = field(repr=False)
    subscriptions: tuple[SubscriptionRule, ...]


class Brokers(Section[BrokerEntry]):
    key = "mqtt"
    noun = "MQTT broker"
    order = 95
    prunes_first = True

    def read_entry(self, node: Node) -> Iterator[tuple[str, BrokerEntry]]:
        required = ("name", "address")
        given = node.settings("an MQTT broker", (*required, *_DEFAULTS, "subscriptions"), required)
        name = given["name"].text()
        columns = _DEFAULTS | {setting: _read(given, setting) for setting in _DEFAULTS if setting in given}
        with given["address"].locating(f'{self.noun} "{name}"'):
            columns["address"] = str(parse_address(given["address"].text()))
        rules: list[SubscriptionRule] = []
        if listed := given.get("subscriptions"):
            for item in listed.items() if listed.is_list else [listed]:
                with item.locating(f'{self.noun} "{name}"'):
                    rule = _read_subscription(item).tidied()
                    check_beside(rule, rules)
                rules.append(rule)
        yield name, BrokerEntry(name, columns, tuple(rules))

    def stored(self) -> dict[str, Any]:
        from gateways.mqtt.models import Broker

        return {
            row.name: without_defaults(
                {setting: getattr(row, setting) for setting in ("name", "address", *_DEFAULTS)}
                | {name: hide_secret(secret) for name in SECRETS if (secret := getattr(row, name))}
                | {"subscriptions": [asdict(rule) if rule.topic else rule.filter for rule in row.to_rules()]},
                **_DEFAULTS,
            )
            for row in Broker.objects.prefetch_related("subscriptions")
        }

    def save_all(self, entries: list[Entry[BrokerEntry]]) -> None:
        """What goes is removed first, so that a subscription can move between two entries for one server."""
        from gateways.mqtt.models import Subscription

        wanted = {entry.name: entry.item.subscriptions for entry in entries}
        for subscription in Subscription.objects.filter(broker__name__in=wanted).select_related("broker"):
            if subscription.to_rule() not in wanted[subscription.broker.name]:
                subscription.delete()
        super().save_all(sorted(entries, key=lambda entry: entry.item.columns["is_active"]))

    def save(self, item: BrokerEntry) -> None:
        from gateways.mqtt.models import Broker

        row = Broker.objects.filter(name=item.name).first() or Broker(name=item.name)
        hidden = [name for name in SECRETS if item.columns[name] == HIDDEN]
        for name in hidden:
            if not getattr(row, name):
                raise InputError(
                    f"its {name} is {HIDDEN}, but none is stored under this name. "
                    "Write it, or ${TIDEGATE_SECRET_NAME} to take it from the environment.",
                    name,
                )
        save_changes(row, **{name: value for name, value in item.columns.items() if name not in hidden})
        kept = row.to_rules()
        for rule in item.subscriptions:
            if rule not in kept:
                row.subscriptions.create(**asdict(rule))

    def prune(self, names: list[str], file: RulesFile) -> None:
        from gateways.mqtt.models import Broker

        # By the file's triggers, since the stored ones are still as they were.
        requested = [one.rule for trigger in file.items("triggers") for one in trigger.requested_data]
        for name in names:
            refuse_to_lose_broker(name, ((one.name, one.destination_url) for one in requested))
        Broker.objects.filter(name__in=names).delete()


def _read(given: NodeSettings, name: str) -> Any:
    if name == "protocol":
        return _OTHER_SPELLINGS.get(given.text(name)) or given.choice(name, PROTOCOLS, "a protocol")
    if name == "connections":
        return given[name].whole_number()
    return given.flag(name) if name == "is_active" else given.text(name)


def _read_subscription(node: Node) -> SubscriptionRule:
    if not node.is_mapping:
        return SubscriptionRule(node.text())
    given = node.settings("a subscription", ("filter", "topic"), ("filter",))
    return SubscriptionRule(**{name: setting.text() for name, setting in given.items()})


SECTION = Brokers()
