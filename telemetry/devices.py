"""A device's name, and what is known of it beside its messages."""

from dataclasses import dataclass, field
from typing import Any

MAX_DEVICE_LENGTH = 500


def device_name(value: object) -> str | None:
    """A device field's value as text, so that 7, 7.0 and "7" are one device; None if it can name none."""
    if type(value) is str:
        return value if 0 < len(value) <= MAX_DEVICE_LENGTH and value.isprintable() else None
    if type(value) is int or type(value) is float:
        return str(value or 0).removesuffix(".0")  # -0.0 is 0
    return None


@dataclass(frozen=True, slots=True)
class DeviceSettings:
    name: str
    attributes: dict[str, Any] = field(default_factory=dict)  # read by variables as `$DEVICE$.max_temp`
    expected_on: tuple[str, ...] = ()  # topics on which it is silent even if never heard
    retired: bool = False
