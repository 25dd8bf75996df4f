"""A source: the plans and faults of one datagen connector, and the fields that it gives its topic."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from generators.datagen.column_types import TYPES, ColumnType
from generators.datagen.injection import read_faults
from generators.datagen.plans import Plan, Schedule, read_schedule
from generators.datagen.strategies import by_column, strategy_of
from generators.faults import Fault
from generators.settings import Settings, under
from infrastructure.errors import InputError
from telemetry.reading.names import DEVICE_FIELDS
from telemetry.topics import NO_FIELD, TopicSettings

SOURCE_SETTINGS = ("plan", "faults", "seed", "workers", "transaction_size")
MAX_PLANS = 50
_CLOCK_TYPES = ("TIMESTAMP", "BIGINT", "DOUBLE", "VARCHAR")


@dataclass(frozen=True, slots=True)
class Source:
    topic: TopicSettings
    columns: tuple[str, ...]
    plans: list[Plan]
    faults: list[Fault]
    devices: Sequence[str]
    seed: int | None


def read_source(settings: Settings, columns: dict[str, ColumnType], topic: TopicSettings) -> Source:
    """`topic` is as it stands. A fleet's rows follow its device and time fields where it has them."""
    settings.whole("workers")
    settings.whole("transaction_size")
    schedules = _read_schedules(settings)
    fleet = list(dict.fromkeys(name for schedule in schedules for name in schedule.devices))
    clock_column = ""
    if fleet:
        device_field = _unless_none(topic.device_field) or DEVICE_FIELDS[0]
        columns = _with_first(device_field, TYPES["VARCHAR"], columns)
    else:
        device_field = _device_column(topic, columns)
    time_field = _now_column(schedules, columns)
    if fleet and (not time_field or _unless_none(topic.time_field)):
        time_field = _unless_none(topic.time_field) or "time"
        columns = _with_first(time_field, TYPES["TIMESTAMP"], columns, after=device_field)
        clock_column = time_field
    faults = _read_faults(settings, schedules, topic.name, columns, fleet)
    for index, fault in enumerate(faults):
        if fault.field == device_field:
            raise InputError(
                "This column names the device, so it cannot have a fault.", "faults", index, "field"
            )
    plans = []
    for index, schedule in enumerate(schedules):
        with under("plan", index):
            plans.append(Plan(schedule, columns, faults, device_field, clock_column))
    for index, fault in enumerate(faults):
        derived = frozenset(name for plan in plans for name in plan.derived_from(fault.field))
        faults[index] = replace(fault, derived=derived)
    return Source(
        TopicSettings(topic.name, device_field, time_field or NO_FIELD),
        tuple(columns),
        plans,
        faults,
        fleet or _listed_devices(schedules, device_field),
        settings.whole("seed", most=2**64 - 1) if "seed" in settings else None,
    )


def _read_schedules(settings: Settings) -> list[Schedule]:
    written = settings.listed("plan") or [{}]
    if len(written) > MAX_PLANS:
        raise InputError(f"A generator has at most {MAX_PLANS} plans.", "plan")
    schedules = []
    for index, plan in enumerate(written):
        with under("plan", index):
            schedules.append(read_schedule(plan))
            if bool(schedules[-1].devices) != bool(schedules[0].devices):
                raise InputError('Give "devices" on every plan, or on none.', "devices")
    return schedules


def _read_faults(
    settings: Settings,
    schedules: list[Schedule],
    topic: str,
    columns: dict[str, ColumnType],
    fleet: list[str],
) -> list[Fault]:
    written = settings.listed("faults")
    for index, schedule in enumerate(schedules):
        if written and not schedule.period:
            raise InputError('Faults follow the clock, so every plan needs a "rate".', "plan", index, "rate")
    with under("faults"):
        return read_faults(written, topic, columns, fleet, math.ceil(max(one.period for one in schedules)))


def _unless_none(field: str) -> str:
    return "" if field == NO_FIELD else field


def _with_first(
    name: str, kind: ColumnType, columns: dict[str, ColumnType], after: str = ""
) -> dict[str, ColumnType]:
    if name in columns:
        return columns
    if twin := next((other for other in columns if other.casefold() == name.casefold()), None):
        raise InputError(f'The topic\'s field is "{name}", but the column is "{twin}". Spell them alike.')
    return ({after: columns[after]} if after else {}) | {name: kind} | columns


def _device_column(topic: TopicSettings, columns: dict[str, ColumnType]) -> str:
    if topic.device_field:
        first_step = topic.device_field.partition(".")[0]
        return topic.device_field if {topic.device_field, first_step} & columns.keys() else NO_FIELD
    return next((name for name in DEVICE_FIELDS if name in columns), NO_FIELD)


def _now_column(schedules: list[Schedule], columns: dict[str, ColumnType]) -> str:
    for index, schedule in enumerate(schedules):
        with under("plan", index):
            for name, key in by_column(schedule.fields, columns).items():
                with under("fields", key):
                    if strategy_of(schedule.fields[key]) == "now" and columns[name].name in _CLOCK_TYPES:
                        return name
    return ""


def _listed_devices(schedules: list[Schedule], device_field: str) -> list[str]:
    written: list[Any] = [schedule.fields.get(device_field) or {} for schedule in schedules]
    return [str(value) for settings in written for value in settings.get("values") or () if value is not None]
