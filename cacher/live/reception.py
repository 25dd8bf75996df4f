"""Finds outages from gaps in the pulses and messages on the bus, so that a backlog shows them as they were."""

from cacher.engine import Engine
from cacher.live.decoding import Input, Pulse
from telemetry.bus.pulse import PULSE_EVERY
from telemetry.messages import Batch, OutageMark, Rejection
from telemetry.times import NEVER, SECOND

SOURCE = "intake"
OVERDUE = PULSE_EVERY + SECOND
# A pulse can be held up by a busy machine, so a gap is an outage only if it is long or ends with a restart.
LONGEST_GAP = 10 * SECOND


class Reception:
    def __init__(self, engine: Engine, last_proof: int | None) -> None:
        self.engine = engine
        self.last_proof = last_proof  # None until there has been a pulse
        self._trusted_for = 0  # after a restart, not at all until the next proof

    @property
    def is_out(self) -> bool:
        return any(outage.source == SOURCE and outage.end is None for outage in self.engine.outages.recent)

    def feed(self, item: Input) -> None:
        if isinstance(item, Batch):
            self.prove(item.received_at(0), item.received_at(-1))
            self.engine.feed(item)
        elif isinstance(item, Pulse):
            self.prove(item.received, item.received, is_pulse=True, is_restart=item.is_first)
            self.engine.advance(item.received)
        elif isinstance(item, Rejection):
            self.engine.reject(item.topic, item.received, item.reason, item.payload)
        else:
            self.prove(item.at, item.at)
            self.engine.mark_outage(item)

    def prove(self, first: int, last: int, is_pulse: bool = False, is_restart: bool = False) -> None:
        """Something was received from `first` to `last`."""
        if self.last_proof is None and not is_pulse:
            return
        if self.last_proof is not None and first - self.last_proof > (OVERDUE if is_restart else LONGEST_GAP):
            if not self.is_out:
                self.engine.mark_outage(OutageMark(self.last_proof, SOURCE))
            self.engine.mark_outage(OutageMark(first, SOURCE, ended=True))
        elif self.is_out:
            self.engine.mark_outage(OutageMark(first, SOURCE, ended=True))
        self.last_proof = max(last, self.last_proof or last)
        self._trusted_for = OVERDUE

    def next_due(self) -> int:
        """The wall-clock time at which there is something to do, even with nothing on the bus."""
        due = self.engine.next_due
        if self.last_proof is None or self.is_out:
            return due
        return min(
            due if due <= self.last_proof + self._trusted_for else NEVER, self.last_proof + LONGEST_GAP + 1
        )

    def follow_wall_clock(self, now: int) -> None:
        """While it is in doubt whether Tidegate can receive, the arrival clock waits."""
        if self.last_proof is not None and not self.is_out:
            if now - self.last_proof > LONGEST_GAP:
                self.engine.mark_outage(OutageMark(self.last_proof, SOURCE))
            else:
                now = min(now, self.last_proof + self._trusted_for)
        self.engine.advance(now)
