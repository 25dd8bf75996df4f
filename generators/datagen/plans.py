"""A plan: how many rows, how fast, for which devices, and how each column is made."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import polars as pl

from generators.datagen.cells import Cells, Ticks
from generators.datagen.column import Maker, PlanFacts
from generators.datagen.column_types import ColumnType
from generators.datagen.injection import Injected
from generators.datagen.strategies import build_maker, by_column
from generators.faults import Fault
from generators.settings import Settings, shown, under
from infrastructure.errors import InputError
from infrastructure.times import SECOND
from telemetry.devices import device_name

MAX_DEVICES = 100_000
MAX_RATE = 10_000_000
HEAVIEST_ROW = 1_000_000
HEAVIEST_TICK = 64_000_000
DEVICE_PREFIX = "sim-"
_SETTINGS = ("limit", "rate", "fields", "devices", "device_prefix", "worker_chunk_size")


@dataclass(frozen=True, slots=True)
class Schedule:
    """A tick gives one row for each device, or one row if there is no fleet."""

    limit: int | None  # rows
    period: Fraction  # nanoseconds between ticks; 0 is flat out
    devices: Sequence[str]
    fields: dict[str, Any]

    @property
    def width(self) -> int:
        return len(self.devices) or 1

    @property
    def ticks(self) -> int | None:
        return None if self.limit is None else -(-self.limit // self.width)

    def offset(self, tick: int) -> int:
        return int(tick * self.period)

    def offsets(self, first: int, count: int) -> np.ndarray:
        """As `offset`, for a run of ticks, without a product that could overflow."""
        whole, rest = divmod(self.period.numerator, self.period.denominator)
        steps = np.arange(count)
        carried = first * rest % self.period.denominator
        return self.offset(first) + steps * whole + (carried + steps * rest) // self.period.denominator

    def ticks_by(self, offset: int) -> int | None:
        """How many ticks come at or before `offset`; None for no end of them."""
        if offset < 0:
            return 0
        return -(-(offset + 1) // self.period) if self.period else None


def read_schedule(written: Any) -> Schedule:
    if isinstance(written, dict) and "faults" in written:
        raise InputError('Faults stand beside "plan", not inside it.', "faults")
    settings = Settings(written, "a plan", _SETTINGS)
    settings.whole("worker_chunk_size")
    rate = settings.number("rate", least=1e-6, most=MAX_RATE)
    return Schedule(
        limit=settings.whole("limit") if "limit" in settings else None,
        period=(SECOND / Fraction(rate).limit_denominator(10**6)) if rate else Fraction(0),
        devices=_read_devices(settings),
        fields=settings.mapping("fields"),
    )


def _read_devices(settings: Settings) -> Sequence[str]:
    written = settings.get("devices")
    if written is None or isinstance(written, list):
        if "device_prefix" in settings:
            raise InputError('A prefix goes with a count of devices, such as "devices: 5".', "device_prefix")
        with under("devices"):
            return () if written is None else _listed(written)
    if type(written) is not int:
        raise InputError(f"This takes a count or a list of names, not {shown(written)}.", "devices")
    prefix = settings.text("device_prefix", DEVICE_PREFIX)
    if device_name(f"{prefix}{MAX_DEVICES}") is None:
        raise InputError(f"{shown(prefix)} cannot start a device's name.", "device_prefix")
    return _numbered(prefix, settings.whole("devices", least=1, most=MAX_DEVICES))


@lru_cache(maxsize=8)
def _numbered(prefix: str, count: int) -> Sequence[str]:
    return tuple(f"{prefix}{number}" for number in range(1, count + 1))


def _listed(written: list[Any]) -> Sequence[str]:
    if not 1 <= len(written) <= MAX_DEVICES:
        raise InputError(f"A fleet has 1 to {MAX_DEVICES:,} devices.")
    names: dict[str, None] = {}
    for index, value in enumerate(written):
        name = device_name(value)
        if name is None:
            raise InputError(f"{shown(value)} cannot name a device.", index)
        if name in names:
            raise InputError(f'"{name}" is listed twice.', index)
        names[name] = None
    return tuple(names)


class Plan:
    def __init__(
        self,
        schedule: Schedule,
        columns: dict[str, ColumnType],
        faults: Sequence[Fault],
        device_column: str,
        clock_column: str,
    ) -> None:
        """The clock column is `now` unless the plan says otherwise."""
        self.schedule = schedule
        self._names = list(columns)
        self._faults = [
            Injected(fault, number, schedule.devices, columns) for number, fault in enumerate(faults)
        ]
        facts = PlanFacts(columns, schedule.fields, bool(schedule.period))
        keys = by_column(schedule.fields, columns)
        makers = {}
        for name, kind in columns.items():
            with under("fields", key := keys.get(name, name)):
                written = schedule.fields.get(key)
                if name == device_column and schedule.devices:
                    makers[name] = self._device_names(kind, written)
                    continue
                if name == clock_column and not written:
                    written = {"strategy": "now"}
                makers[name] = build_maker((name,), kind, written, facts)
        self._makers = _in_order_of_need(makers)
        self.tick_weight = self._weigh()

    def rows(self, first: int, ticks: Ticks, stream: str) -> pl.DataFrame:
        """Every row of these ticks, with the faults that change values."""
        width, count = ticks.devices, len(ticks.offsets)
        addresses = np.arange(first * width, (first + count) * width, dtype=np.uint64)
        cells = Cells(addresses // np.uint64(width) if width > 1 else addresses, addresses, stream, ticks)
        for name, maker in self._makers.items():
            values = maker.make(cells)
            for injected in self._faults:
                if injected.column == name:
                    values = injected.damage(values, cells)
            ticks.columns[name] = values
        return pl.DataFrame({name: ticks.columns[name] for name in self._names})

    def derived_from(self, field: str) -> set[str]:
        """The columns whose expressions read this field, directly or through others."""
        sources, derived = {field, field.partition(".")[0]}, set[str]()
        for name, maker in self._makers.items():
            if maker.needs & (sources | derived):
                derived.add(name)
        return derived

    def copies(self, offsets: np.ndarray, delay: int) -> np.ndarray | None:
        """How often each row is sent with this delay; None if each is sent once."""
        faults = [injected for injected in self._faults if not injected.fault.field]
        if not faults:
            return None
        copies = np.ones(len(offsets) * self.schedule.width, np.int64)
        delays = np.zeros_like(copies)
        for injected in faults:
            hit, fault = injected.rows(offsets), injected.fault
            if fault.kind == "late":
                delays[hit] = np.maximum(delays[hit], fault.delay)
            else:
                copies[hit] = np.minimum(copies[hit] * 2, 2) if fault.kind == "duplicate" else 0
        return copies * (delays == delay)

    def _device_names(self, kind: ColumnType, written: Any) -> Maker:
        if written:
            raise InputError('This column names the device, so the plan\'s "devices" fill it.')
        names = pl.Series(self.schedule.devices, dtype=pl.String)
        values = names.cast(kind.dtype, strict=False) if kind.family in ("text", "integer") else None
        if values is None or not values.cast(pl.String).equals(names):
            raise InputError(f"This column names the device, but a {kind.name} cannot hold these names.")
        longest = max(map(len, self.schedule.devices))
        if kind.longest is not None and longest > kind.longest:
            raise InputError(f"This column names the device, but a {kind.name} is too short for these names.")
        return Maker(lambda cells: values.gather(cells.addresses % np.uint64(len(values))), longest)

    def _weigh(self) -> int:
        row = sum(len(name) + maker.weight for name, maker in self._makers.items())
        if row > HEAVIEST_ROW:
            raise InputError(f"One row could take over {HEAVIEST_ROW:,} bytes. Shorten its ranges.", "fields")
        if row * self.schedule.width > HEAVIEST_TICK:
            raise InputError(f"One row for each device could take over {HEAVIEST_TICK:,} bytes.", "devices")
        return row * self.schedule.width


def _in_order_of_need(makers: dict[str, Maker]) -> dict[str, Maker]:
    try:
        order = TopologicalSorter({name: maker.needs for name, maker in makers.items()}).static_order()
        return {name: makers[name] for name in order}
    except CycleError as cycle:
        names = cycle.args[1]
        raise InputError(
            f"These expressions need each other: {' > '.join(names)}.", "fields", names[0]
        ) from None
