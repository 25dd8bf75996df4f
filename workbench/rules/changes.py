"""The diff that `apply` shows."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from workbench.rules.section import Secret, same

ADDED, CHANGED, REMOVED = "+", "~", "-"
MAX_SHOWN_LENGTH = 200
_UNSET = object()


@dataclass(frozen=True, slots=True)
class Change:
    sign: str
    noun: str
    name: str
    details: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "\n    ".join([f"{self.sign} {self.noun} {_as_json(self.name)}", *self.details])


def changes_between(noun: str, before: dict[str, Any], after: dict[str, Any]) -> Iterator[Change]:
    for name in sorted(before.keys() | after.keys()):
        if name not in before:
            yield Change(ADDED, noun, name)
        elif name not in after:
            yield Change(REMOVED, noun, name)
        elif not same(before[name], after[name]):
            yield Change(CHANGED, noun, name, tuple(_differences("", before[name], after[name])))


def _differences(path: str, old: Any, new: Any) -> Iterator[str]:
    if same(old, new):
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(
                f"{path}.{key}" if path else key, old.get(key, _UNSET), new.get(key, _UNSET)
            )
    elif _are_records(old) and _are_records(new) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _differences(f"{path}[{index}]", *pair)
    else:
        yield f"{path}{path and ': '}{_shown(old)} -> {_shown(new)}"


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _shown(value: Any) -> str:
    text = "(default)" if value is _UNSET else value.shown if isinstance(value, Secret) else _as_json(value)
    return text if len(text) <= MAX_SHOWN_LENGTH else f"{text[:MAX_SHOWN_LENGTH]}..."


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=lambda secret: secret.shown)
