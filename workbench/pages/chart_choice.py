"""Which fields a chart shows, and of which devices."""

from dataclasses import dataclass
from typing import Any

from generators.settings import Settings, under
from infrastructure.errors import InputError
from telemetry.devices import device_name
from telemetry.fields import FieldRef, parse_field_ref
from telemetry.where import Where

MAX_CHARTS = 12
MAX_FIELDS = 4  # in one chart
MAX_NAMED_DEVICES = 200
MAX_TITLE_LENGTH = 100
_SETTINGS = ("title", "fields", "devices", "where", "min", "max")


@dataclass(frozen=True, slots=True)
class DeviceChoice:
    """Those that are named, and those whose attributes match. Empty: every device."""

    names: tuple[str, ...] = ()
    where: Where = Where()

    @classmethod
    def parse(cls, devices: object, where: object) -> "DeviceChoice":
        names = []
        for place, given in enumerate(_listed(devices)):
            if (name := device_name(given)) is None:
                raise InputError(f"{given!r} cannot name a device.", "devices", place)
            names.append(name)
        if len(names) > MAX_NAMED_DEVICES:
            raise InputError(f"Name at most {MAX_NAMED_DEVICES} devices. Choose more with where.", "devices")
        with under("where"):
            return cls(tuple(dict.fromkeys(names)), Where.parse(where))

    def __bool__(self) -> bool:
        return bool(self.names or self.where)


@dataclass(frozen=True, slots=True)
class ChartChoice:
    fields: tuple[FieldRef, ...]
    devices: DeviceChoice = DeviceChoice()  # if empty, those of its page
    title: str = ""
    low: float | None = None
    high: float | None = None

    @classmethod
    def parse(cls, given: object) -> "ChartChoice":
        """A field, a list of fields, or settings."""
        settings = Settings(given if isinstance(given, dict) else {"fields": given}, "a chart", _SETTINGS)
        with under("fields"):
            fields = tuple(dict.fromkeys(map(parse_field_ref, _listed(settings.get("fields")))))
            if not 0 < len(fields) <= MAX_FIELDS:
                raise InputError(f"A chart has from 1 to {MAX_FIELDS} fields, such as /robot/status.volts.")
            if any(field.is_attribute for field in fields):
                raise InputError("A device's attribute has no history. Chart a field of a topic.")
        low, high = (settings.number(name) if name in settings else None for name in ("min", "max"))
        if low is not None and high is not None and low >= high:
            raise InputError('"max" must be above "min".', "max")
        if len(title := settings.text("title").strip()) > MAX_TITLE_LENGTH:
            raise InputError(f"A title has at most {MAX_TITLE_LENGTH} characters.", "title")
        return cls(
            fields, DeviceChoice.parse(settings.get("devices"), settings.get("where")), title, low, high
        )

    def as_settings(self) -> str | dict[str, Any]:
        """The shortest spelling that `parse` reads back."""
        values = (self.title, list(map(str, self.fields)), list(self.devices.names), str(self.devices.where))
        pairs = zip(_SETTINGS, (*values, self.low, self.high), strict=True)
        settings = {name: value for name, value in pairs if value not in (None, "", [])}
        return str(self.fields[0]) if len(settings) == len(self.fields) == 1 else settings


def parse_charts(given: object) -> tuple[ChartChoice, ...]:
    if len(listed := _listed(given)) > MAX_CHARTS:
        raise InputError(f"There may be at most {MAX_CHARTS} charts.", "charts")
    charts = []
    for place, one in enumerate(listed):
        with under("charts", place):
            charts.append(ChartChoice.parse(one))
    return tuple(charts)


def _listed(given: object) -> list[Any]:
    """One alone needs no brackets."""
    return list(given) if isinstance(given, list | tuple) else [] if given is None else [given]
