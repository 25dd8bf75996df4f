"""One trigger as a file writes it, with its variables and requested data inside it."""

from dataclasses import dataclass
from typing import Any

from data_collection.pitfalls import refuse_pitfalls
from data_collection.requested_data import FIRE, METHODS, RequestedDataRule
from data_collection.trigger_rule import DURATIONS, TriggerRule, build_trigger
from infrastructure.storable import check_storable
from workbench.rules.nodes import Node

_LOGIC = ("condition", "fire", "clear", "expect", *DURATIONS, "per")
SETTINGS = (
    *("key", "name", "description", "is_active", "variables"),
    *_LOGIC,
    *("count", "match", "levels", "creates_event", "event_type", "requested_data"),
)


@dataclass(frozen=True, slots=True)
class VariableEntry:
    name: str
    field: str
    label: str
    description: str


@dataclass(frozen=True, slots=True)
class RequestedDataEntry:
    rule: RequestedDataRule
    description: str
    node: Node  # holds the secret headers


@dataclass(frozen=True, slots=True)
class TriggerEntry:
    rule: TriggerRule
    columns: dict[str, Any]  # of its row
    event_type: str  # empty if it has none
    variables: list[VariableEntry]
    requested_data: list[RequestedDataEntry]


def read_trigger(node: Node) -> TriggerEntry:
    given = node.settings("a trigger", SETTINGS, required=["key", "variables"])
    key = given.text("key")
    settings: dict[str, Any] = {
        **{setting: given.text(setting) for setting in _LOGIC},
        "fire": given.text("fire").lower(),
        "count": given["count"].whole_number() if "count" in given else None,
        "match": given["match"].texts() if "match" in given else [],
        "levels": {level: one.text() for level, one in node.at("levels").mapping().items()}
        if "levels" in given
        else {},
        "per": given.text("per").strip(),
        "creates_event": given.flag("creates_event", True),
    }
    variables = _read_variables(given["variables"])
    requested_data = _read_requested_data(key, given.listed("requested_data"))
    rule = build_trigger(
        key,
        {variable.name: variable.field for variable in variables},
        name=given.text("name"),
        event_type=given.text("event_type"),
        requested_data=tuple(entry.rule for entry in requested_data),
        **settings,
    )
    refuse_pitfalls(rule)
    columns = settings | {
        "levels": {level: expression.text for level, expression in rule.levels},
        "name": given.text("name") or key,
        "description": given.text("description"),
        "is_active": given.flag("is_active", True),
    }
    event_type = rule.event_type if rule.creates_event else given.text("event_type")
    return TriggerEntry(rule, columns, event_type, variables, requested_data)


def _read_variables(parent: Node) -> list[VariableEntry]:
    variables = []
    for name, node in parent.mapping().items():
        if not node.is_mapping:
            variables.append(VariableEntry(name, node.text(), name, ""))
            continue
        given = node.settings("a variable", ("field", "name", "description"), required=["field"])
        variables.append(
            VariableEntry(name, given.text("field"), given.text("name") or name, given.text("description"))
        )
    return variables


def _read_requested_data(trigger: str, nodes: list[Node]) -> list[RequestedDataEntry]:
    entries: dict[str, RequestedDataEntry] = {}
    for number, node in enumerate(nodes, 1):
        known = ("name", "description", "when", "method", "destination_url", "payload", "secret_headers")
        given = node.settings("requested data", known, required=["destination_url"])
        name = given.text("name") or requested_data_name(trigger, number)
        if name in entries:
            raise node.error(f'trigger "{trigger}" has two requested data named "{name}". Rename one.')
        payload = given["payload"].value if "payload" in given else {}
        with node.at("payload").locating(f'trigger "{trigger}"'):
            check_storable(payload)
        with node.locating(f'trigger "{trigger}"'):
            when, method = given.text("when").lower() or FIRE, given.text("method").upper() or METHODS[0]
            rule = RequestedDataRule(name, given.text("destination_url"), payload, when, method)
            rule.refuse_pitfalls()
        entries[name] = RequestedDataEntry(rule, given.text("description"), node)
    return list(entries.values())


def requested_data_name(trigger: str, number: int) -> str:
    return f"{trigger} {number}"
