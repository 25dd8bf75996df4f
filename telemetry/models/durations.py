from datetime import timedelta
from typing import Any

from django.db import models

from infrastructure.errors import InputError
from infrastructure.times import format_duration, parse_duration


class DurationTextField(models.CharField):
    """A duration as its user wrote it, such as `1h30m`. Empty is unset."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{"max_length": 50, "blank": True, **kwargs})

    def to_python(self, value: Any) -> Any:
        if isinstance(value, timedelta) and value >= timedelta():
            return format_duration(parse_duration(value))
        return super().to_python(value)


def read_duration(model: models.Model, name: str) -> int:
    """The length that a DurationTextField holds; 0 if it is unset."""
    try:
        return parse_duration(getattr(model, name) or 0)
    except InputError as mistake:
        raise mistake.under(name) from None
