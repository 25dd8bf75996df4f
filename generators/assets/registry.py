"""Models with points, assets with tags, and trees with tags. Making one validates it."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from generators.settings import shown, under
from infrastructure.errors import InputError, suggestion
from telemetry.devices import MAX_DEVICE_LENGTH, device_name
from telemetry.fields import FieldRef, parse_field_ref

MAX_NAME_LENGTH = 100
MAX_TAGS = 100
Tags = dict[str, str]
_POINT_ID = re.compile(rf"\w[\w.-]{{0,{MAX_NAME_LENGTH - 1}}}")


def point_topic(point: str) -> str:
    return f"/points/{point}"


@dataclass(frozen=True, slots=True)
class PointSettings:
    name: str
    source: str = ""  # `/topic.field`, for a point that does not come on its own topic
    binding: FieldRef | None = field(init=False, compare=False)

    def __post_init__(self) -> None:
        if not _POINT_ID.fullmatch(self.name):
            raise InputError(
                f'"{self.name}" cannot name a point. Use up to {MAX_NAME_LENGTH} letters, digits, "_", "-" and ".".',
                "name",
            )
        with under("source"):
            binding = parse_field_ref(self.source) if self.source else None
            if binding and (binding.is_attribute or not binding.topic.startswith("/")):
                raise InputError("A point is bound to a topic's field, such as /turbine/status.rpm.")
        object.__setattr__(self, "binding", binding)

    @property
    def topic(self) -> str:
        return self.binding.topic if self.binding else point_topic(self.name)

    @property
    def value_field(self) -> str:
        return self.binding.field if self.binding else "value"


@dataclass(frozen=True, slots=True)
class ModelSettings:
    name: str
    points: tuple[PointSettings, ...] = ()
    description: str = ""

    def __post_init__(self) -> None:
        _check_name(self.name, "a model", "::")


@dataclass(frozen=True, slots=True)
class AssetSettings:
    name: str
    model: str
    tags: Tags = field(default_factory=dict)
    retired: bool = False

    def __post_init__(self) -> None:
        if device_name(self.name) is None:
            raise InputError(
                f"An asset's name is 1 to {MAX_DEVICE_LENGTH} printable characters, not {shown(self.name)}.",
                "name",
            )


@dataclass(frozen=True, slots=True)
class TreeSettings:
    name: str
    assets: tuple[str, ...] = ()
    tags: Tags = field(default_factory=dict)

    def __post_init__(self) -> None:
        _check_name(self.name, "a tree", ",", ";")


class Registry:
    """Each kind by name, sorted here so that a file and any database give the same order."""

    def __init__(
        self, models: Iterable[ModelSettings], assets: Iterable[AssetSettings], trees: Iterable[TreeSettings]
    ) -> None:
        self.models = {model.name: model for model in sorted(models, key=lambda model: model.name)}
        self.assets = {asset.name: asset for asset in sorted(assets, key=lambda asset: asset.name)}
        self.trees = {tree.name: tree for tree in sorted(trees, key=lambda tree: tree.name)}


def _check_name(name: str, what: str, *marks: str) -> None:
    if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable() or any(mark in name for mark in marks):
        without = " or ".join(f'"{mark}"' for mark in marks)
        raise InputError(
            f"{name[:60]!r} cannot name {what}. Use 1 to {MAX_NAME_LENGTH} printable characters, without {without}.",
            "name",
        )


def as_text(value: object) -> str:
    """A name or a tag's value, which YAML or JSON may have read as a number or a flag."""
    text = str(value).lower() if isinstance(value, bool) else device_name(value)
    if text is None:
        raise InputError(f"This takes 1 to {MAX_DEVICE_LENGTH} printable characters, not {shown(value)}.")
    return text


def read_tags(given: object) -> Tags:
    if not isinstance(given, dict):
        raise InputError('Tags are "name: value" pairs, such as {"site": "north"}.')
    if len(given) > MAX_TAGS:
        raise InputError(f"There may be at most {MAX_TAGS} tags.")
    tags = {}
    for name, value in given.items():
        with under(name):
            _check_name(name, "a tag", "=")
            tags[name] = as_text(value)
    return tags


def unknown(name: str, known: Collection[str], what: str, *path: str | int) -> InputError:
    hint = suggestion(name, list(known)[:5000]) or " Add it first."
    return InputError(f'There is no {what} "{name}".{hint}', *path)
