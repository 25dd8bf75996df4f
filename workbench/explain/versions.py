"""A trigger's rule as it was at any time."""

from dataclasses import dataclass, replace
from typing import Any

from django.db.models import QuerySet

from data_collection.models import Event, Trigger, TriggerVersion
from data_collection.models.triggers import SETTINGS
from data_collection.requested_data import RequestedDataRule
from data_collection.trigger_rule import TriggerRule, build_trigger
from infrastructure.errors import InputError
from infrastructure.times import EARLIEST, from_datetime

MAX_VERSIONS = 200


@dataclass(frozen=True, slots=True)
class Version:
    since: int
    number: int
    definition: dict[str, Any]
    rule: TriggerRule

    @property
    def is_active(self) -> bool:
        return self.definition["is_active"]

    def as_if_always(self) -> "Version":
        return replace(self, since=EARLIEST, definition=self.definition | {"is_active": True})


def version_of(definition: dict[str, Any], number: int, since: int) -> Version:
    """Raises InputError if today's Tidegate refuses it."""
    rule = build_trigger(
        definition["key"],
        definition["variables"],
        **{name: definition[name] for name in SETTINGS if name in definition},
        event_type=definition["event_type"] or "",
        creates_event=definition["creates_event"],
        requested_data=tuple(RequestedDataRule(**data) for data in definition["requested_data"]),
        version=number,
    )
    return Version(since, number, definition, rule)


def versions_of(trigger: Trigger) -> list[Version]:
    """Oldest first."""
    return _valid(trigger.versions.all())


def version_that_fired(event: Event) -> Version | None:
    kept = event.fired_by()
    return next(iter(_valid(kept)), None)


def _valid(kept: QuerySet[TriggerVersion]) -> list[Version]:
    versions = []
    for row in kept[:MAX_VERSIONS]:
        try:
            versions.append(version_of(row.definition, row.version, from_datetime(row.changed_at)))
        except InputError:
            continue
    return versions[::-1]
