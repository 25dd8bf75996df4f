"""Calls a script's two methods in turn, and routes what they return."""

import time
from base64 import b64decode, b64encode
from contextlib import closing
from dataclasses import asdict, dataclass, field
from typing import Any

import zstandard

from generators.contract import LogLine, RunContext, Runner, Step
from generators.outputs import add_message
from generators.scripts.host import Host
from generators.scripts.outline import Script
from generators.scripts.sandbox import Sandbox, ScriptError
from generators.settings import shown
from infrastructure.errors import InputError, suggestion
from infrastructure.times import MAX_DURATION, MILLISECOND, NEVER, SECOND, to_iso

ERROR_CHANNEL = "error"
ERRORS_IN_A_ROW = 10
CALLS_AT_ONE_TIME = 100_000
MAX_STATE_SIZE = 2 * 2**20  # compressed; a live run writes it at each step
MAX_UNDECLARED_LOGGED = 20
_SECONDS_A_STEP = 1
_BYTES_A_STEP = 4 * 2**20


@dataclass(slots=True)
class Progress:
    offset: int | None = 0  # of the next call from the run's start; None once the script has stopped
    delay: int = SECOND  # the last that it gave, for when it fails to give one
    errors: int = 0  # calls in a row
    standing: int = 0  # calls in a row with no delay
    undeclared: list[str] = field(default_factory=list)  # the channels that the log has warned of


class ScriptRunner(Runner):
    def __init__(self, script: Script, channels: dict[str, str], context: RunContext, saved: Any) -> None:
        self._script, self._channels, self._context, self._saved = script, channels, context, saved
        self._progress = Progress(**saved["progress"]) if saved else Progress()
        self._host = Host(context.start)
        self._sandbox = Sandbox(self._host, context.seed)
        self._is_ready = self._is_spent = False
        self._calls = 0  # that ran to their end

    def step(self, until: int, most: int) -> Step:
        step, made = Step(), 0
        deadline, enough = time.monotonic() + _SECONDS_A_STEP, self._sandbox.answered + _BYTES_A_STEP
        while (at := self._next_at()) is not None and at <= until and not step.pause:
            made += self._call(step, at)
            if made >= most or self._sandbox.answered > enough or time.monotonic() > deadline:
                break
        step.next_at = self._next_at()
        return step

    def state(self) -> Any:
        if not self._calls:
            return self._saved
        if self._is_spent:
            return self._state_before_failure()
        dump = zstandard.compress(self._sandbox.dump(), 1)
        if len(dump) > MAX_STATE_SIZE:
            raise InputError(
                f"The script keeps more than {MAX_STATE_SIZE >> 20} MB between calls, compressed. "
                "Let it keep less, such as only its newest values."
            )
        return {"progress": asdict(self._progress), "sandbox": b64encode(dump).decode()}

    def close(self) -> None:
        self._sandbox.close()

    def _next_at(self) -> int | None:
        offset = self._progress.offset
        return (
            None if offset is None or self._context.start + offset >= NEVER else self._context.start + offset
        )

    def _call(self, step: Step, at: int) -> int:
        """One `generate`, and the delay after it. Returns the number of messages."""
        self._host.now = at
        errors: list[ScriptError] = []
        try:
            self._prepare()
            items = self._attempt("generate", errors, [])
            delay = self._attempt(self._script.delay_method, errors, self._progress.delay / MILLISECOND)
        except ScriptError as fatal:
            self._is_spent = True
            step.log += self._host.take_log()
            self._send_error(step, at, fatal)
            step.pause = str(fatal)
            return 0
        self._calls += 1
        step.log += self._host.take_log()
        for channel, data in items:
            if channel in self._channels:
                add_message(
                    step, self._channels[channel], data if type(data) is dict else {"value": data}, at
                )
            else:
                self._drop(step, at, channel[:100])
        for error in errors:
            step.log.append(LogLine(at, "ERROR", str(error)))
            self._send_error(step, at, error)
        step.pause = self._advance(delay, errors)
        return len(items) + len(errors)

    def _drop(self, step: Step, at: int, channel: str) -> None:
        step.counts["dropped for an undeclared channel"] += 1
        logged = self._progress.undeclared
        if channel not in logged and len(logged) < MAX_UNDECLARED_LOGGED:
            logged.append(channel)
            hint = suggestion(channel, self._channels) or " Add it to the channels."
            step.log.append(LogLine(at, "WARN", f'Data for the channel "{channel}" is dropped.{hint}'))

    def _prepare(self) -> None:
        if self._is_ready:
            return
        if self._saved:
            self._sandbox.load(zstandard.decompress(b64decode(self._saved["sandbox"])))
        else:
            self._sandbox.start(self._script)
        self._is_ready = True

    def _attempt(self, method: str, errors: list[ScriptError], otherwise: Any) -> Any:
        try:
            answer = self._sandbox.call(method)
            (_check_items if method == "generate" else _check_delay)(answer)
        except ScriptError as error:
            if error.is_fatal:
                raise
            errors.append(error)
            return otherwise
        return answer

    def _advance(self, milliseconds: float | None, errors: list[ScriptError]) -> str:
        """Returns the reason to pause, if there is one."""
        progress = self._progress
        if milliseconds is None or milliseconds * MILLISECOND > MAX_DURATION:
            progress.offset = None
            return ""
        progress.delay = round(milliseconds * MILLISECOND)
        progress.offset = (progress.offset or 0) + progress.delay
        progress.errors = progress.errors + 1 if errors else 0
        progress.standing = 0 if progress.delay else progress.standing + 1
        if progress.errors >= ERRORS_IN_A_ROW:
            progress.errors = 0
            return f"{ERRORS_IN_A_ROW} calls in a row failed. {errors[0]}"
        if progress.standing >= CALLS_AT_ONE_TIME:
            progress.standing = 0
            return f"{self._script.delay_method} returned 0 for {CALLS_AT_ONE_TIME:,} calls in a row."
        return ""

    def _send_error(self, step: Step, at: int, error: ScriptError) -> None:
        step.counts["failed"] += 1
        if topic := self._channels.get(ERROR_CHANNEL):
            payload = {"time": to_iso(at), "type": error.kind, "error": error.message, "line": error.line}
            add_message(step, topic, payload, at)

    def _state_before_failure(self) -> Any:
        """A spent sandbox cannot be saved. The same calls, on the same clock and seed, lead there again."""
        with closing(ScriptRunner(self._script, self._channels, self._context, self._saved)) as again:
            for _ in range(self._calls):
                again._call(Step(), again._next_at() or 0)
                if again._is_spent:
                    raise InputError("The script is too near its limits of time or memory to be saved.")
            return again.state()


def _check_items(items: Any) -> None:
    """The sandbox has checked them, but a script can change what runs there."""
    if type(items) is not list or not all(
        type(item) is list and len(item) == 2 and type(item[0]) is str for item in items
    ):
        raise ScriptError("TypeError", "generate must return a list of DataOut.")


def _check_delay(delay: Any) -> None:
    if delay is not None and (type(delay) not in (int, float) or delay < 0):
        raise ScriptError(
            "ValueError",
            f"The next generation time is milliseconds from now, or None, and not {shown(delay)}.",
        )
