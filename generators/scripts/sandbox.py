"""A script in a Monty process of its own: an interpreter with no way out but the calls that `Host` answers.

Monty keeps a trace of each piece of code that it is fed. So the script's methods are called from one endless
loop, which stops at each turn, and a dump does not grow with the number of calls.
"""

import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from pydantic_monty import (
    FunctionSnapshot,
    Monty,
    MontyComplete,
    MontyCrashedError,
    MontyError,
    MontyRuntimeError,
    MontySyntaxError,
    ResourceLimits,
)

from generators.contract import MAX_LINE_LENGTH
from generators.scripts.host import NO_ACCESS, Host
from generators.scripts.outline import Script
from generators.scripts.prelude import AUDIT, PRELUDE, SCRIPT_FILE, SERVE, TURN, construction
from infrastructure.errors import InputError
from telemetry.payloads import parse_json

CPU_SECONDS = 1
# Monty's count starts again whenever the script asks the host for something, so a call has this limit too.
WALL_SECONDS = 5
MEMORY = 64 * 2**20
MAX_ANSWER_SIZE = 1_000_000
_LIMITS = ResourceLimits(max_turn_duration_secs=CPU_SECONDS, max_memory=MEMORY, max_suspensions=2**31)
_TOO_LONG = (
    f"The script ran too long. A call has {CPU_SECONDS} s of processor time, and {WALL_SECONDS} s in all."
)
_TOO_LARGE = f"The script used more than {MEMORY >> 20} MB of memory."


class ScriptError(Exception):
    """With `is_fatal`, the script broke a limit or reached for the outside, and its sandbox is spent."""

    def __init__(self, kind: str, message: str, line: int | None = None, is_fatal: bool = False) -> None:
        self.kind, self.message, self.line, self.is_fatal = kind, message[:MAX_LINE_LENGTH], line, is_fatal
        super().__init__(f"{f'Line {line}: ' if line else ''}{kind}: {self.message}")


class Sandbox:
    def __init__(self, host: Host, seed: int) -> None:
        self.answered = 0  # characters, in all
        self._access: dict[str, Any] = {
            "external_lookup": {AUDIT: host.audit},
            "os": host.operating_system,
            "print_callback": host.print,
        }
        self._turn: FunctionSnapshot | None = None
        with ExitStack() as stack:
            pool = Monty(
                min_processes=0,
                max_processes=1,
                request_timeout=WALL_SECONDS,
                execution_clock="cpu" if sys.platform == "linux" else "wall",
            )
            session = stack.enter_context(pool).checkout(
                limits=_LIMITS,
                os_policy={"datetime": "call_host", "sleep": "call_host", "random_start": {"seed": seed}},
            )
            self._session = stack.enter_context(session)
            self._open = stack.pop_all()

    def start(self, script: Script) -> None:
        """Runs the script's text, and makes an object of its class."""
        for code in (PRELUDE, script.text + "\nNone", construction(script.class_name)):
            if self._run(partial(self._session.feed_start, code, **self._access)):
                raise ScriptError("NameError", f"{TURN} is not for scripts to call.", is_fatal=True)

    def load(self, dump: bytes) -> None:
        try:
            self._turn = self._session.load_snapshot(dump, **self._access)  # type: ignore[assignment]
        except MontyError as failure:
            raise InputError(
                f"The script's saved state cannot be loaded, as after a change of version ({failure}). "
                "Start the generator afresh."
            ) from None

    def dump(self) -> bytes:
        return self._waiting().dump()

    def call(self, method: str) -> Any:
        """What the method returns, as JSON reads it."""
        turn, self._turn = self._waiting(), None
        self._turn = self._run(partial(turn.resume, {"return_value": method}))
        match self._turn and self._turn.args:
            case (str(text),) if len(answer := text.encode()) <= MAX_ANSWER_SIZE:
                self.answered += len(answer)
                try:
                    return parse_json(answer)[0]
                except InputError as mistake:
                    raise ScriptError("ValueError", mistake.message) from None
        raise ScriptError("ValueError", f"{method} may return at most {MAX_ANSWER_SIZE:,} bytes of JSON.")

    def close(self) -> None:
        self._open.close()

    def _waiting(self) -> FunctionSnapshot:
        """The loop at its turn. An exception ends the loop, but leaves the script's object as it is."""
        self._turn = self._turn or self._run(partial(self._session.feed_start, SERVE, **self._access))
        if self._turn is None:
            raise ScriptError("NameError", "Names that start with _tidegate are taken.", is_fatal=True)
        return self._turn

    def _run(self, begin: Callable[[], Any]) -> FunctionSnapshot | None:
        """Until the loop's next turn, or the end of the code."""
        deadline = time.monotonic() + WALL_SECONDS
        try:
            stop = begin()
            while not isinstance(stop, MontyComplete):
                if isinstance(stop, FunctionSnapshot) and stop.function_name == TURN:
                    return stop
                if time.monotonic() > deadline:
                    raise ScriptError("TimeoutError", _TOO_LONG, is_fatal=True)
                stop = stop.resume_auto()
        except MontyError as failure:
            raise _explained(failure) from None
        return None


def _explained(failure: MontyError) -> ScriptError:
    if isinstance(failure, MontyCrashedError) and failure.timed_out:
        return ScriptError("TimeoutError", _TOO_LONG, is_fatal=True)
    if not isinstance(failure, MontyRuntimeError | MontySyntaxError):
        return ScriptError("SystemError", f"The script's sandbox stopped: {failure}", is_fatal=True)
    lines = [frame.line for frame in failure.traceback() if frame.filename == SCRIPT_FILE]
    line, message = lines[-1] if lines else None, failure.display("msg")
    match kind := type(failure.exception()).__name__:
        case "TimeoutError" if "limit exceeded" in message:
            return ScriptError(kind, _TOO_LONG, line, is_fatal=True)
        case "MemoryError":
            return ScriptError(kind, _TOO_LARGE, line, is_fatal=True)
        case "ModuleNotFoundError":
            return ScriptError(kind, f"{message}. {NO_ACCESS}", line, is_fatal=True)
    return ScriptError(kind, message, line, is_fatal=message == NO_ACCESS)
