from dataclasses import dataclass

from infrastructure.times import SECOND, format_duration


@dataclass(frozen=True, slots=True)
class Finding:
    ok: bool
    text: str
    fix: str = ""
    is_warning: bool = False  # it is not ok, but a restart or another server would do no better
    details: tuple[str, ...] = ()  # a line each

    @property
    def works(self) -> bool:
        return self.ok or self.is_warning


def whole_seconds(length: int) -> str:
    return format_duration(max(length, 0) // SECOND * SECOND)
