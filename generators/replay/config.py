"""`kind: replay`: a recorded file at any speed, with its times kept or moved to now."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from generators.contract import Config, LogLine, RunContext, Runner, Step, Surroundings
from generators.outputs import add_message
from generators.replay.tape import Tape, tape_for
from generators.settings import Settings, output_topic, under
from infrastructure.errors import InputError
from infrastructure.times import MICROSECOND, MILLISECOND, NEVER, SECOND, TIME_UNITS, to_iso
from telemetry.devices import device_name
from telemetry.fields import path_steps, read_field
from telemetry.files.options import FIELD_SETTINGS, ReadOptions
from telemetry.messages import Payload
from telemetry.reading.clocks import TimeField
from telemetry.topics import NO_FIELD, TopicSettings

FLAT_OUT = "max"
_READ_OPTIONS = (*FIELD_SETTINGS, "time_format", "decimal", "encoding")
_SETTINGS = (
    *("file", "recording", *_READ_OPTIONS),
    *("topic", "speed", "times", "loop", "device_prefix", "seed"),
)


@dataclass
class ReplayConfig(Config):
    tape: Tape
    slowness: Fraction  # 1 / speed; 0 is flat out
    keeps_times: bool
    loop: bool
    device_prefix: str

    def __post_init__(self) -> None:
        self.topics = list(self.tape.topics.values())
        self.devices = [self.device_prefix + name for name in self.tape.devices]
        self.endless = self.loop

    def runner(self, context: RunContext, state: Any) -> Runner:
        return ReplayRunner(self, context, state or 0)


def parse(written: dict[str, Any], surroundings: Surroundings) -> ReplayConfig:
    settings = Settings(written, "a replay", _SETTINGS)
    flat_out = settings.get("speed") == FLAT_OUT
    speed = 0 if flat_out else settings.number("speed", 1, least=0.001, most=10**9)
    keeps_times = settings.choice("times", ("now", "keep"), "a way to treat times", "now") == "keep"
    if flat_out and not keeps_times:
        raise InputError(
            'At "max" speed all rows would get one time. Add "times: keep", or give a speed.', "speed"
        )
    if settings.flag("loop") and keeps_times:
        raise InputError("Each round would repeat the same times, so a loop cannot keep them.", "loop")
    if device_name(settings.text("device_prefix") + "x") is None:
        raise InputError("This cannot start a device's name.", "device_prefix")
    if settings.text("decimal") not in ("", ".", ","):
        raise InputError('The decimal mark is "." or ",".', "decimal")
    given: dict[str, Any] = {name: settings.text(name) for name in _READ_OPTIONS}
    options = ReadOptions(**given)
    name = settings.topic("topic") if "topic" in settings else None
    try:
        tape = tape_for(surroundings.resources, name, options, surroundings)
    except InputError as mistake:
        raise InputError(str(mistake), *(mistake.path or ["file"])) from None
    with under("file"):
        for topic in tape.topics:
            output_topic(topic)
    for topic, found in tape.topics.items() if keeps_times else ():
        if found.time_unit and not surroundings.topic(topic).time_unit:
            raise InputError(
                f"The file's clock counts from boot. To keep its times, give {topic} the time_unit {found.time_unit}.",
                "times",
            )
    if settings.flag("loop") and tape.first == tape.last:
        raise InputError("All the rows have one time, so a loop would have no length.", "loop")
    slowness = 1 / Fraction(speed).limit_denominator(10**6) if speed else Fraction(0)
    return ReplayConfig(tape, slowness, keeps_times, settings.flag("loop"), settings.text("device_prefix"))


class ReplayRunner(Runner):
    def __init__(self, config: ReplayConfig, context: RunContext, sent: int) -> None:
        self._config = config
        self._start = context.start
        self._sent = sent
        tape = config.tape
        self._time_fields = {
            name: TimeField(topic.time_field, topic.zone if topic.timezone else None, topic.time_unit)
            for name, topic in tape.topics.items()
        }
        # A round lasts one average step longer than the file, so that its ends do not fall together.
        self._round = (tape.last - tape.first) * tape.rows // max(1, tape.rows - 1)

    def step(self, until: int, most: int) -> Step:
        tape, step = self._config.tape, Step()
        if not self._sent and tape.skipped:
            message = f"Rows of the file that are left out: {tape.skipped:,}. {tape.problem}"
            step.log.append(LogLine(self._start, "WARN", message))
        step.log += [LogLine(self._start, "WARN", note) for note in tape.notes if not self._sent]
        rounds, first = divmod(self._sent, tape.rows)
        for count, (received, topic, payload) in enumerate(tape.rows_from(first)):
            due = self._due(received, rounds)
            if due > until or count == most:
                step.next_at = due
                return step
            add_message(step, topic, self._changed(payload, tape.topics[topic], rounds), due)
            self._sent += 1
        step.next_at = self._due(tape.first, rounds + 1) if self._config.loop else None
        return step

    def state(self) -> int:
        return self._sent

    def _due(self, moment: int, rounds: int) -> int:
        since, slowness = moment - self._config.tape.first + rounds * self._round, self._config.slowness
        return min(NEVER, self._start + since * slowness.numerator // slowness.denominator)

    def _changed(self, payload: Payload, topic: TopicSettings, rounds: int) -> Payload:
        if self._config.device_prefix and topic.device_field != NO_FIELD:
            device = device_name(read_field(payload, topic.device_field))
            if device is not None:
                _write_field(payload, topic.device_field, self._config.device_prefix + device)
        if not self._config.keeps_times and topic.time_field != NO_FIELD:
            field = self._time_fields[topic.name]
            if (moment := field.read(payload)) is not None:
                now = _written_like(field.value(payload), self._due(moment, rounds), field.unit)
                _write_field(payload, topic.time_field, now)
        return payload


def _write_field(payload: Payload, field: str, value: Any) -> None:
    *way, last = (field,) if field in payload else path_steps(field)
    holder: Any = payload
    for step in way:
        holder = holder[step]
    holder[last] = value


def _written_like(old: Any, moment: int, stated_unit: str) -> Any:
    """A ROS stamp stays one, and an epoch number keeps its unit."""
    if isinstance(old, dict):
        names = ("sec", "nanosec") if "sec" in old else ("secs", "nsecs")
        return old | dict(zip(names, divmod(moment, SECOND), strict=True))
    if isinstance(old, str):
        return to_iso(moment)
    unit = SECOND if old < 1e11 else MILLISECOND if old < 1e14 else MICROSECOND if old < 1e17 else 1
    unit = TIME_UNITS.get(stated_unit, unit)
    return moment / unit if moment % unit else moment // unit
