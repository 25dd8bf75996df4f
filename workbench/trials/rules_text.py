"""A rules file as a campaign keeps it. Whoever sees the campaign sees it, so it has no secret."""

import re
from typing import Any

import yaml

from data_collection.requested_data import POSES_PATH
from infrastructure.outbox.addresses import shown_url
from workbench.rules.reader import read_rules
from workbench.rules.section import HIDDEN, RulesFile, hide_secret
from workbench.rules.sections import all_sections
from workbench.rules.yaml_reader import parse_yaml
from workbench.verify.running import check_requirements

NAME = "the campaign's rules"
# Those that bear on verdicts. The others hold secrets, or name files.
SECTIONS = ("topics", "zones", "schedules", "devices", "event_types", "streams", "triggers", "requirements")
_MAY_HOLD_A_KEY = re.compile(rf"\s*https?://(?![^/@?]+{POSES_PATH}$)", re.IGNORECASE)


def read_text(text: str, name: str = NAME) -> RulesFile:
    return read_rules(parse_yaml(text, name))


def kept_text(text: str, name: str = NAME) -> str:
    """Raises InputError unless `verify` would take it. A text with nothing to leave out keeps its comments."""
    node = parse_yaml(text, name)
    others = [key for key in node.mapping() if key not in SECTIONS and key in all_sections()]
    node.content = {key: value for key, value in node.mapping().items() if key not in others}
    check_requirements(read_rules(node))
    root: Any = yaml.compose(text, yaml.CBaseLoader)
    root.value = [(key, value) for key, value in _merged(root).values() if key.value not in others]
    if not (_hide_secrets(root) or others):
        return text
    return yaml.serialize(root, Dumper=yaml.BaseDumper, allow_unicode=True, width=200)


def _merged(mapping: Any) -> dict[str, tuple[Any, Any]]:
    """Its pairs by key, with those that `<<` brings in."""
    pairs = {key.value: (key, value) for key, value in mapping.value}
    if "<<" in pairs:
        _, merge = pairs.pop("<<")
        for source in merge.value if isinstance(merge, yaml.SequenceNode) else [merge]:
            pairs = (_merged(source) if isinstance(source, yaml.MappingNode) else {}) | pairs
    return pairs


def _hide_secrets(node: Any, setting: str = "") -> bool:
    """As `export` does. Returns whether there were any."""
    if isinstance(node, yaml.SequenceNode):
        return bool(sum(_hide_secrets(item, setting) for item in node.value))
    if isinstance(node, yaml.MappingNode):
        within = setting if setting == "secret_headers" else ""
        return bool(sum(_hide_secrets(value, within or key.value) for key, value in node.value))
    given = node.value
    if setting in ("secret_headers", "forward_credentials") and given and hide_secret(given) != given:
        node.value = HIDDEN
    elif setting == "destination_url" and _MAY_HOLD_A_KEY.match(given):
        node.value = shown_url(given)
    return node.value != given
