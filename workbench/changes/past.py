"""Devices, zones and schedules as they were at any time."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from typing import Any

from django.db import connection
from django.db.models import Model, Q
from django.utils import timezone

from cacher.engine import Rules
from infrastructure.bulk import any_of, insert_rows
from infrastructure.times import EARLIEST, from_datetime, to_datetime
from telemetry.devices import DeviceSettings
from telemetry.models import Device, LastValues, Schedule, Topic, Zone
from telemetry.models.last_values import LastHeard
from workbench.changes.models import PastSettings

KEPT: dict[Any, tuple[str, ...]] = {
    Device: ("attributes", "expected_on", "retired"),
    Zone: ("geojson",),
    Schedule: ("timezone", "times"),
}
MAX_CHANGES = 50  # within one replay
ByName = dict[str, dict[str, Any]]


def keep_past(model: type[Model], before: Mapping[str, Mapping[str, Any] | None]) -> None:
    """In the transaction of a change. `before` is by name, with None for one that is new."""
    if model not in KEPT or not before:
        return
    now = connection.ops.adapt_datetimefield_value(timezone.now())
    rows = [
        (model._meta.model_name, name, now, json.dumps(was and {one: was[one] for one in KEPT[model]}))
        for name, was in before.items()
    ]
    insert_rows(PastSettings, ("model", "name", "until", "settings"), rows)
    if model is Device and (retired := Device.objects.filter(retired=True, name__in=any_of(before))).exists():
        going = LastValues.objects.filter(device__in=retired.values("name"))
        LastHeard.keep(going, dict(Topic.objects.values_list("name", "device_field")))


@dataclass(frozen=True, slots=True)
class SettingsThen:
    since: int
    devices: ByName
    zones: ByName
    schedules: ByName

    def applied_to(self, rules: Rules) -> Rules:
        return replace(
            rules,
            devices=tuple(
                DeviceSettings(name, own["attributes"], tuple(own["expected_on"]), own["retired"])
                for name, own in self.devices.items()
            ),
            zones=tuple(Zone(name=name, **own).to_shape() for name, own in self.zones.items()),
            schedules=tuple(Schedule(name=name, **own).to_times() for name, own in self.schedules.items()),
        )


def settings_at(moment: int, device: str | None) -> SettingsThen:
    return settings_over(moment, moment, device)[0]


def settings_over(start: int, end: int, device: str | None) -> list[SettingsThen]:
    """As they were at `start`, and after each change up to `end`. With `device`, no other device is in them.

    A zone or schedule that was made later is there as it first was, so that today's rule can be tried.
    """
    state: dict[str, ByName] = {}
    for model, names in KEPT.items():
        rows = model.objects.filter(name=device) if model is Device and device is not None else model.objects
        state[model._meta.model_name] = {row.pop("name"): row for row in rows.values("name", *names)}
    chosen = Q() if device is None else Q(name=device) | ~Q(model="device")
    changes = PastSettings.objects.filter(chosen, until__gt=to_datetime(start)).order_by("-until", "-id")
    found: list[SettingsThen] = []
    for until, together in groupby(changes.values_list("until", "model", "name", "settings"), itemgetter(0)):
        if from_datetime(until) <= end and len(found) < MAX_CHANGES:
            found.append(SettingsThen(from_datetime(until), *map(dict, state.values())))
        for _, kind, name, text in together:
            if (settings := json.loads(text)) is not None:
                state[kind][name] = settings
            elif kind == "device":
                state[kind].pop(name, None)
    return [SettingsThen(EARLIEST, *state.values()), *reversed(found)]
