"""A board: a saved set of charts, with open events and a map."""

from dataclasses import dataclass
from typing import Any

from generators.settings import Settings
from infrastructure.errors import InputError
from infrastructure.times import DAY, HOUR, SECOND, format_duration
from workbench.pages.chart_choice import ChartChoice, DeviceChoice, parse_charts

MAX_NAME_LENGTH = 100
MAX_PERIOD = 3660 * DAY
SETTINGS = ("name", "description", "period", "devices", "where", "charts", "events", "map")


@dataclass(frozen=True, slots=True)
class BoardLayout:
    name: str = ""
    description: str = ""
    period: int = HOUR  # up to now
    devices: DeviceChoice = DeviceChoice()
    charts: tuple[ChartChoice, ...] = ()
    events: bool = True
    map: bool = True

    @classmethod
    def parse(cls, given: object) -> "BoardLayout":
        settings = Settings(given, "a board", SETTINGS)
        name = settings.text("name").strip()
        if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
            raise InputError(
                f"A board needs a name, of up to {MAX_NAME_LENGTH} printable characters.", "name"
            )
        if not SECOND <= (period := settings.duration("period", HOUR)) <= MAX_PERIOD:
            raise InputError("A board's period is from a second to ten years.", "period")
        board = cls(
            name,
            settings.text("description"),
            period,
            DeviceChoice.parse(settings.get("devices"), settings.get("where")),
            parse_charts(settings.get("charts")),
            settings.flag("events", True),
            settings.flag("map", True),
        )
        if not (board.charts or board.events or board.map):
            raise InputError("This board would be empty. Give it charts, events or a map.", "charts")
        return board

    def as_settings(self) -> dict[str, Any]:
        """As `parse` reads them, and as they are stored."""
        return {
            "name": self.name,
            "description": self.description,
            "period": format_duration(self.period),
            "devices": list(self.devices.names),
            "where": str(self.devices.where),
            "charts": [chart.as_settings() for chart in self.charts],
            "events": self.events,
            "map": self.map,
        }
