"""All that a script can ask of the outside: the generator's clock, and its audit log."""

from typing import Any, cast, get_args

from generators.contract import MAX_LINE_LENGTH, Level, LogLine
from infrastructure.times import SECOND, to_datetime

LEVELS = get_args(Level)
LINES_A_CALL = 100
NO_ACCESS = "A script has no files, network, environment, database or processes."


class Host:
    def __init__(self, now: int) -> None:
        self.now = now
        self._lines: list[LogLine] = []
        self._left_out = 0
        self._printed = ""

    def audit(self, level: object, message: object) -> None:
        if not isinstance(level, str) or not isinstance(message, str) or level.upper() not in LEVELS:
            raise ValueError(f"An audit entry's level is one of {', '.join(LEVELS)}.")
        self._log_printed()
        self._log(cast(Level, level.upper()), message)

    def print(self, _stream: str, text: str) -> None:
        self._printed += text[: LINES_A_CALL * MAX_LINE_LENGTH - len(self._printed)]

    def operating_system(self, *, name: str, args: tuple[Any, ...], **_: Any) -> Any:
        moment = to_datetime(self.now)
        match name:
            case "time.time":
                return self.now / SECOND
            case "date.today":
                return moment.date()
            case "datetime.now":
                return moment.astimezone(args[0]) if args and args[0] else moment.replace(tzinfo=None)
            case "time.sleep" | "asyncio.sleep":
                raise RuntimeError("A script cannot sleep. Return the wait from future_generation_time.")
            case "Path.read_text" if str(args[0]).endswith(".py"):  # how Monty looks for a module
                raise FileNotFoundError(NO_ACCESS)
        raise PermissionError(NO_ACCESS)

    def take_log(self) -> list[LogLine]:
        self._log_printed()
        if self._left_out:
            self._lines.append(LogLine(self.now, "WARN", f"{self._left_out:,} more entries are left out."))
        lines, self._lines, self._left_out = self._lines, [], 0
        return lines

    def _log_printed(self) -> None:
        for line in self._printed.splitlines():
            self._log("DEBUG", line)
        self._printed = ""

    def _log(self, level: Level, message: str) -> None:
        if len(self._lines) < LINES_A_CALL:
            self._lines.append(LogLine(self.now, level, message[:MAX_LINE_LENGTH]))
        else:
            self._left_out += 1
