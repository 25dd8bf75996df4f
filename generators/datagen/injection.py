"""Reads a config's `faults`, and does them to rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from generators.datagen.cells import Cells
from generators.datagen.column_types import ColumnType, find_column, literal
from generators.datagen.signals import MAX_DRAWN, fitted
from generators.datagen.strategies import with_nulls
from generators.faults import Fault
from generators.settings import Settings, not_one_of, under
from infrastructure.errors import InputError
from infrastructure.times import MINUTE, format_duration
from telemetry.devices import device_name

MAX_FAULTS = 200
MAX_DELAYS = 10
_SETTINGS = ("kind", "name", "devices", "start", "length", "every", "grace")
# What each kind needs, and what else it takes.
KIND_SETTINGS = {
    "spike": (("field", "size"), ()),
    "drift": (("field", "size", "length"), ()),
    "stuck": (("field", "length"), ("value",)),
    "dropout": (("length",), ("field",)),
    "late": (("delay", "length"), ()),
    "duplicate": (("length",), ()),
}


def read_faults(
    written: list[Any], topic: str, columns: dict[str, ColumnType], fleet: Sequence[str], tick: int
) -> list[Fault]:
    """`tick` is the longest time between two rows of a device."""
    if len(written) > MAX_FAULTS:
        raise InputError(f"A generator has at most {MAX_FAULTS} faults.")
    faults = []
    for index, one in enumerate(written):
        with under(index):
            faults.append(_read_fault(one, topic, columns, fleet, tick))
    if len({fault.delay for fault in faults if fault.delay}) > MAX_DELAYS:
        raise InputError(f"Late faults have at most {MAX_DELAYS} different delays.")
    return faults


def _read_fault(
    written: Any, topic: str, columns: dict[str, ColumnType], fleet: Sequence[str], tick: int
) -> Fault:
    any_fault = Settings(written, "a fault", (*_SETTINGS, "field", "size", "value", "delay"))
    any_fault.require("kind")
    kind = any_fault.choice("kind", KIND_SETTINGS, "a kind of fault")
    required, optional = KIND_SETTINGS[kind]
    settings = Settings(any_fault, f"a {kind} fault", (*_SETTINGS, *required, *optional))
    settings.require(*required)
    length, every = settings.duration("length", tick), settings.duration("every")
    if length < tick:
        raise InputError(
            f"Rows are {format_duration(tick)} apart, so a shorter fault could miss them all.", "length"
        )
    if "every" in settings and every < length + tick:
        raise InputError(
            f"To end between repeats, it needs {format_duration(length + tick)} or more.", "every"
        )
    if kind == "late" and not settings.duration("delay"):
        raise InputError("A delay is longer than 0.", "delay")
    field = _read_field(settings, kind, columns) if "field" in settings else ""
    return Fault(
        name=settings.text("name", f"{kind} {field}".rstrip()),
        kind=kind,
        topic=topic,
        devices=_read_devices(settings, fleet),
        start=settings.duration("start"),
        length=length,
        every=every,
        field=field,
        size=settings.number("size", 0, -MAX_DRAWN, MAX_DRAWN),
        value=settings.get("value"),
        delay=settings.duration("delay"),
        grace=settings.duration("grace", MINUTE),
    )


def _read_field(settings: Settings, kind: str, columns: dict[str, ColumnType]) -> str:
    text = settings.text("field")
    with under("field"):
        path, column = _find_path(text, columns)
        field = ".".join(path)
        if kind in ("spike", "drift") and not column.is_number:
            raise InputError(f'A {kind} adds to a number, but "{field}" is {column.name}.')
        if kind == "dropout" and not column.nullable:
            raise InputError(f'"{field}" is NOT NULL. Leave the field out to drop whole rows.')
        if kind == "stuck" and not (column.is_number or column.family in ("text", "boolean")):
            raise InputError(f'A number, text or boolean can be stuck, but "{field}" is {column.name}.')
    if "value" in settings:
        with under("value"):
            literal(column, settings.get("value"))
    return field


def _find_path(text: str, columns: dict[str, ColumnType]) -> tuple[list[str], ColumnType]:
    """A column, or a member of a ROW such as `battery.volts`."""
    first, _, rest = (text, "", "") if text in columns else text.partition(".")
    name = find_column(first, columns)
    if not rest:
        return [name], columns[name]
    if not (members := columns[name].members):
        raise InputError(f'"{name}" is not a ROW, so it has no "{rest}".')
    path, column = _find_path(rest, members)
    return [name, *path], column


def _read_devices(settings: Settings, fleet: Sequence[str]) -> Sequence[str]:
    if "devices" not in settings:
        return fleet
    if not fleet:
        raise InputError('No plan has "devices", so a fault cannot choose among them.', "devices")
    written = settings.get("devices")
    if type(written) is int:
        return fleet[: settings.whole("devices", least=1, most=len(fleet))]
    names = written if isinstance(written, list) else [written]
    if not names:
        raise InputError("The list is empty. Leave it out for every device.", "devices")
    known = dict.fromkeys(fleet)
    for index, name in enumerate(names):
        if device_name(name) not in known:
            raise not_one_of(name, known, "one of the devices", "devices", index)
    return list(dict.fromkeys(device_name(name) or "" for name in names))


class Injected:
    """A fault on the rows of one plan."""

    def __init__(
        self, fault: Fault, number: int, devices: Sequence[str], columns: dict[str, ColumnType]
    ) -> None:
        self.fault = fault
        self._columns = columns
        self._path = _find_path(fault.field, columns)[0] if fault.field else []
        self.column = self._path[0] if self._path else None
        self._number = number
        chosen = set(fault.devices)
        self._devices = np.array([name in chosen for name in devices] or [True])

    def rows(self, offsets: np.ndarray) -> np.ndarray:
        """Whether each row is hit."""
        return (self._is_on(offsets)[:, None] & self._devices).ravel()

    def damage(self, values: pl.Series, cells: Cells) -> pl.Series:
        """The values of its column, with the fault in them."""
        hit = self.rows(cells.ticks.offsets)
        return self._damaged(values, cells, self._path, self._columns, hit) if hit.any() else values

    def _damaged(
        self, values: pl.Series, cells: Cells, path: list[str], types: dict[str, ColumnType], hit: np.ndarray
    ) -> pl.Series:
        name, *inner = path
        cells, column = cells.of(name), types[name]
        if inner:
            members = values.struct.unnest()
            member = self._damaged(members[inner[0]], cells, inner, column.members or {}, hit)
            whole = members.with_columns(member.alias(inner[0])).to_struct()
            return with_nulls(whole, values.is_null().to_numpy())
        if self.fault.kind == "dropout":
            return with_nulls(values, hit)
        faulty = self._stuck if self.fault.kind == "stuck" else self._shifted
        return faulty(values, cells, column).zip_with(pl.Series(hit), values)

    def _since_start(self, offsets: np.ndarray) -> np.ndarray:
        since = offsets - self.fault.start
        return since % self.fault.every if self.fault.every else since

    def _is_on(self, offsets: np.ndarray) -> np.ndarray:
        return (offsets >= self.fault.start) & (self._since_start(offsets) < self.fault.length)

    def _shifted(self, values: pl.Series, cells: Cells, column: ColumnType) -> pl.Series:
        share = self._since_start(cells.ticks.offsets) / self.fault.length
        added = self.fault.size * (share if self.fault.kind == "drift" else np.ones_like(share))
        sums = values.cast(pl.Float64).to_numpy() + np.repeat(added, cells.ticks.devices)
        if column.family == "float":  # so that 12.3 - 2 is not sent as 10.300000000000001
            rounded = pl.Series(sums).round(9 if column.decimals is None else column.decimals)
            sums = rounded.to_numpy()
        return pl.Series(fitted(column, sums), nan_to_null=True).cast(column.dtype)

    def _stuck(self, values: pl.Series, cells: Cells, column: ColumnType) -> pl.Series:
        """Each device keeps the value of its first row in the fault."""
        if self.fault.value is not None:
            return pl.repeat(literal(column, self.fault.value), len(values), dtype=column.dtype, eager=True)
        ticks, key = cells.ticks, f"{cells.stream}/stuck/{self._number}"
        starts = ticks.offsets - self._since_start(ticks.offsets)
        first_on = np.flatnonzero(self._is_on(ticks.offsets))[0]
        first_ticks = np.maximum(np.searchsorted(ticks.offsets, starts), first_on)
        start, held = ticks.state.get(key, (None, [None] * ticks.devices))
        first_ticks[starts == start] = len(starts)  # the values held from an earlier batch go after the rest
        choices = pl.concat([values, pl.Series(held, dtype=column.dtype)])
        stuck = choices.gather((first_ticks[:, None] * ticks.devices + np.arange(ticks.devices)).ravel())
        ticks.state[key] = [int(starts[-1]), stuck[-ticks.devices :].to_list()]
        return stuck
