"""What a shard's streams report, where that depends on the other shards."""

from typing import Any

import orjson

from cacher.engine.contract import Records
from cacher.live.storage import load_clocks
from cacher.models import StateRecord
from cacher.sharding.plan import FIRST_DEVICE_SHARD
from cacher.sharding.share import Share
from infrastructure.times import NEVER
from streams.effects import Correction, StreamEffects
from telemetry.bus.contract import MAIN_SHARD


class SharedStreams:
    def __init__(self, share: Share, saved: dict[str, Any]) -> None:
        self._share = share
        self._held: list[list[Any]] = saved.get("corrections", [])
        self._open: dict[str, int] = saved.get("open_windows", {})

    def adjust(self, effects: StreamEffects, clock: int, records: Records) -> None:
        """Under the lock of the commit. It adds to `records` what it has to remember."""
        if self._share.is_by_device and effects.counts:
            self._add_open_windows(effects, records)
        if self._held or (
            effects.corrections and self._share.number == MAIN_SHARD and self._share.plan.copied
        ):
            self._hold_corrections(effects, clock, records)

    def _add_open_windows(self, effects: StreamEffects, records: Records) -> None:
        self._open |= {name: counts.open_windows for name, counts in effects.counts.items()}
        records["cacher"]["open_windows"] = self._open
        others = StateRecord.objects.filter(section="cacher", key="open_windows").exclude(
            shard=self._share.number
        )
        for theirs in map(orjson.loads, others.values_list("value", flat=True)):
            for name, counts in effects.counts.items():
                counts.open_windows += theirs.get(name, 0)

    def _hold_corrections(self, effects: StreamEffects, clock: int, records: Records) -> None:
        """A correction is worked out from history, which the device shards may have yet to write."""
        self._held += [
            [clock, one.stream, one.start, one.stored_keys, one.received_by] for one in effects.corrections
        ]
        clocks = {} if self._share.is_alone else load_clocks()  # also at a cut, where all have read the same
        slowest = min((one for shard, one in clocks.items() if shard >= FIRST_DEVICE_SHARD), default=NEVER)
        effects.corrections = [Correction.from_stored(*one) for at, *one in self._held if at < slowest]
        self._held = [one for one in self._held if one[0] >= slowest]
        records["cacher"]["corrections"] = self._held or None
