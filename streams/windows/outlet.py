"""What all running streams share: the arrival clock, and where their rows and corrections go."""

from dataclasses import dataclass, field

from streams.effects import Correction, Key, Row
from telemetry.outages import Outages


@dataclass(slots=True)
class Outlet:
    outages: Outages
    now: int = 0
    position: int = 0  # of the message in hand
    timers: list[tuple[int, int, Key]] = field(default_factory=list)  # a heap: due, stream's rank, group
    rows: list[Row] = field(default_factory=list)
    corrections: dict[tuple[str, int, int | None], Correction] = field(default_factory=dict)

    def owe(self, stream: str, start: int, key: Key | None, received_by: int | None = None) -> bool:
        """False if that was owed already."""
        owed = self.corrections.get((stream, start, received_by))
        if owed is None:
            owed = self.corrections[stream, start, received_by] = Correction(
                stream, start, set(), received_by
            )
        if owed.keys is None or key in owed.keys:
            return False
        if key is None:
            owed.keys = None
        else:
            owed.keys.add(key)
        return True
