"""The engine's state, as it is stored."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from telemetry.tracks import Track

FORMAT = 1

# By section and key. The values are what JSON can hold; in changes, None removes one.
Records = dict[str, dict[str, Any]]


@dataclass(slots=True)
class SavedState:
    records: Records = field(default_factory=dict)
    tracks: Iterable[tuple[str, Track]] = ()  # each with its topic's name


@dataclass(slots=True)
class StateChanges:
    """Store these before the engine goes on: they share its objects."""

    records: Records
    dropped: list[tuple[str, str | None]]  # topic and device; apply these first
    tracks: dict[str, list[Track]]  # by topic
    census: dict[str, str | int] | None = None  # the numbers of topics and devices, if they have changed
