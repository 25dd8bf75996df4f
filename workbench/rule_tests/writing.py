"""Writes a rule test, with each message and expected record on a line of its own."""

import json
from typing import Any

from workbench.rules.exporting import to_yaml

_LISTS = ("messages", "outages", "expect")


def as_test_file(test: dict[str, Any]) -> str:
    lines = [to_yaml([{key: value for key, value in test.items() if key not in _LISTS}])]
    for key in filter(test.__contains__, _LISTS):
        lines.append(f"  {key}:\n" if test[key] else f"  {key}: []\n")
        lines += [f"  - {_on_one_line(item)}\n" for item in test[key]]
    return "".join(lines)


def _on_one_line(value: Any) -> str:
    """JSON is YAML too, but for characters that YAML takes only as escapes."""
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)
