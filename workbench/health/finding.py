from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Finding:
    ok: bool
    text: str
    fix: str = ""
    is_warning: bool = False  # it is not ok, but a restart or another server would do no better

    @property
    def works(self) -> bool:
        return self.ok or self.is_warning
