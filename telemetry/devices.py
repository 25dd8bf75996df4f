"""What is known of a device beside its messages."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class DeviceSettings:
    name: str
    attributes: dict[str, Any] = field(default_factory=dict)  # read by variables as `$DEVICE$.max_temp`
    expected_on: tuple[str, ...] = ()  # topics on which it is silent even if never heard
    retired: bool = False
