"""What a reader is told about a file."""

import io
from dataclasses import dataclass, replace
from typing import Any

from infrastructure.errors import InputError, suggestion
from telemetry.files.dates import NAMED_FORMATS
from telemetry.topics import NO_FIELD, TopicSettings

FIELD_SETTINGS = ("device_field", "time_field", "time_unit")


@dataclass(frozen=True, slots=True)
class Target:
    """The topic that a file's rows are for."""

    settings: TopicSettings
    fields: frozenset[str] = frozenset()  # that rules read; a column takes their spelling
    # What a doubt about the device column would mean.
    needs_devices: bool = False  # a rule's result depends on which rows are of one device
    is_joined: bool = False  # a trigger reads it with another topic, and may mean it to be shared
    compared: frozenset[str] = frozenset()  # fields that triggers read, which are values and name no device


@dataclass(frozen=True, slots=True)
class ReadOptions:
    time_format: str = ""  # one of NAMED_FORMATS, or a strptime pattern
    decimal: str = ""  # "." or ","
    db: str = ""  # for line protocol
    precision: str = ""
    needs_time: bool = True  # if not, a file with no time is taken in file order
    encoding: str = ""  # of text; "" is UTF-8
    # These win over the topic's settings.
    device_field: str = ""
    time_field: str = ""
    time_unit: str = ""

    def __post_init__(self) -> None:
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise InputError(
                f'"{self.encoding}" is not an encoding. Name one such as utf-16, cp1252 or shift_jis.',
                "encoding",
            ) from None
        if self.time_format and self.time_format not in NAMED_FORMATS and "%" not in self.time_format:
            raise InputError(
                f'"{self.time_format}" is not a time format. Use {", ".join(NAMED_FORMATS)}, or a pattern '
                f'such as "%d/%m/%Y %H:%M".{suggestion(self.time_format, NAMED_FORMATS)}',
                "time_format",
            )
        self.over(TopicSettings(""))  # refuses an unknown unit

    def over(self, settings: TopicSettings) -> TopicSettings:
        given: dict[str, Any] = {name: getattr(self, name) for name in FIELD_SETTINGS if getattr(self, name)}
        given |= {name: NO_FIELD for name, value in given.items() if value.lower() == NO_FIELD}
        return replace(settings, **given, unconfirmed=tuple(set(settings.unconfirmed) - set(given)))
