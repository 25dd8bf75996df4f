"""What `verify` finds: plain data, from which every output is made."""

from dataclasses import dataclass, field
from typing import Any

from infrastructure.times import SECOND, to_iso
from workbench.backtest.records import EventRecord, Records
from workbench.backtest.text_table import counted, shown_length
from workbench.verify.requirement import RequirementRule

PASS, FAIL, NO_DATA = "pass", "fail", "no_data"


def shown_seconds(seconds: float, decimals: int = 2) -> str:
    return f"{round(seconds, decimals):g}s" if seconds < 1_000 else shown_length(round(seconds * SECOND))


@dataclass(frozen=True, slots=True)
class Peak:
    """How far the left side of a comparison went towards or past its limit."""

    comparison: str
    value: float
    time: int
    limit: float | None  # unless the right side varies
    op: str


@dataclass(frozen=True, slots=True)
class Verdict:
    requirement: RequirementRule
    verdict: str
    events: int = 0
    time_open: int = 0
    peaks: tuple[Peak, ...] = ()
    reason: str = ""  # why there was nothing to judge

    @property
    def found(self) -> str:
        if self.reason:
            return ""
        events = counted(self.events, "event") if self.events else "no event"
        return f"{events}, {shown_seconds(self.time_open / SECOND, 3)}" if self.time_open else events


@dataclass(frozen=True, slots=True)
class Line:
    label: str
    seconds: list[float]  # into the run
    values: list[float | None]  # None is a gap
    limit: float | None = None
    states: list[str] = field(default_factory=list)  # if the values are places in this list


@dataclass(frozen=True, slots=True)
class Chart:
    """What a trigger compared, around an event or else over the whole run."""

    trigger: str
    device: str | None
    start: float
    end: float
    lines: list[Line]
    event: float | None = None  # when it started


@dataclass(frozen=True, slots=True)
class Track:
    source: str
    seconds: list[float]
    across: list[float]  # in metres: east, or x
    up: list[float]
    axes: tuple[str, str]
    origin: tuple[float, float] | None = None  # latitude and longitude


@dataclass(slots=True)
class Run:
    name: str
    log: str
    rules: str
    verdicts: list[Verdict]
    error: str = ""  # why the log could not be read
    start: int = 0
    end: int = 0
    messages: int = 0
    triggers: list[str] = field(default_factory=list)
    records: Records = field(default_factory=Records)
    notes: list[str] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)  # only for a report, as is the track
    track: Track | None = None

    @property
    def passed(self) -> bool:
        return self.verdict == PASS

    @property
    def verdict(self) -> str:
        found = {verdict.verdict for verdict in self.verdicts}
        return FAIL if FAIL in found else NO_DATA if NO_DATA in found else PASS

    def seconds(self, time: int) -> float:
        return round((time - self.start) / SECOND, 6)

    def span(self, event: EventRecord) -> tuple[float, float]:
        """In seconds. An event that is still open ends with the run."""
        end = event.end if event.end is not None else self.end if event.stays_open else event.start
        return self.seconds(event.start), self.seconds(end)

    def verdict_json(self, verdict: Verdict) -> dict[str, Any]:
        peaks = [
            {
                "comparison": peak.comparison,
                "value": peak.value,
                "limit": peak.limit,
                "time": to_iso(peak.time),
                "seconds": self.seconds(peak.time),
            }
            for peak in verdict.peaks
        ]
        return {
            "kind": "verdict",
            "run": self.name,
            "requirement": verdict.requirement.name,
            "verdict": verdict.verdict,
            "events": verdict.events,
            "time_open": verdict.time_open / SECOND,
            "trigger": verdict.requirement.trigger,
            "peaks": peaks,
            "reason": verdict.reason or None,
            "log": self.log,
            "rules": self.rules,
        }
