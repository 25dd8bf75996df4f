"""The database's rules, as a rules file."""

from typing import Any

import yaml
from django.db import transaction

from workbench.rules.section import Secret
from workbench.rules.sections import all_sections
from workbench.rules.yaml_reader import stays_text

_NO_FOLDING = 2**30


def stored_rules() -> dict[str, dict[str, Any]]:
    """By section, then by name."""
    return {key: section.stored() for key, section in all_sections().items()}


def export_rules() -> str:
    with transaction.atomic():
        stored = stored_rules()
    return to_yaml(
        {
            key: stored[key] if section.by_name else list(stored[key].values())
            for key, section in all_sections().items()
            if stored[key]
        }
    )


def to_yaml(value: Any) -> str:
    """YAML that `parse_yaml` reads back as the same value, but for secrets."""
    return yaml.dump(value, Dumper=_Writer, sort_keys=False, allow_unicode=True, width=_NO_FOLDING)


class _Writer(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def text(self, text: str) -> yaml.Node:
        style = "|" if "\n" in text else None if stays_text(text) else "'"
        return self.represent_scalar("tag:yaml.org,2002:str", str(text), style)

    def sequence(self, items: list[Any] | tuple[Any, ...]) -> yaml.Node:
        on_one_line = all(isinstance(item, int | float) for item in items)  # such as a zone's corner
        return self.represent_sequence("tag:yaml.org,2002:seq", items, on_one_line)


_Writer.add_representer(str, _Writer.text)
_Writer.add_multi_representer(str, _Writer.text)
_Writer.add_representer(list, _Writer.sequence)
_Writer.add_representer(tuple, _Writer.sequence)
_Writer.add_representer(Secret, lambda writer, secret: writer.text(secret.shown))
