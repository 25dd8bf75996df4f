"""Charts that are not saved live in an address: `?chart1=/a.x&chart1=/a.y&chart2=/b.z&device=r1&where=site:north`."""

from dataclasses import replace

from django.http import QueryDict

from infrastructure.times import HOUR, format_duration
from telemetry.fields import FieldRef
from workbench.boards.board import BoardLayout
from workbench.pages.chart_choice import MAX_CHARTS, DeviceChoice, parse_charts
from workbench.pages.period import PARAMETERS, length_in


def layout_in(query: QueryDict) -> BoardLayout:
    def given(name: str) -> list[str]:
        return [text.strip() for text in query.getlist(name) if text.strip()]

    charts = [given(f"chart{number}") for number in range(1, MAX_CHARTS + 2)]
    return BoardLayout(
        period=length_in(query) or HOUR,
        devices=DeviceChoice.parse(given("device"), query.get("where")),
        charts=parse_charts(list(filter(None, charts))),
    )


def query_of(layout: BoardLayout, query: QueryDict) -> str:
    """With the period that `query` has, or else that of a saved board."""
    own = QueryDict(mutable=True)
    for number, chart in enumerate(layout.charts, 1):
        own.setlist(f"chart{number}", list(map(str, chart.fields)))
    own.setlist("device", list(layout.devices.names))
    period = {name: query.get(name, "") for name in PARAMETERS if name in query}
    if layout.name and not period:
        period = {"last": format_duration(layout.period)}
    own.update(period | ({"where": str(layout.devices.where)} if layout.devices.where else {}))
    return f"?{own.urlencode(safe='/:')}"


def without_field(layout: BoardLayout, place: int, field: FieldRef) -> BoardLayout:
    charts = list(layout.charts)
    charts[place] = replace(charts[place], fields=tuple(one for one in charts[place].fields if one != field))
    return replace(layout, charts=tuple(chart for chart in charts if chart.fields))


def without_device(layout: BoardLayout, device: str) -> BoardLayout:
    names = tuple(name for name in layout.devices.names if name != device)
    return replace(layout, devices=replace(layout.devices, names=names))
