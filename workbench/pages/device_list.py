"""Every device: those that were heard, and those that have settings."""

from dataclasses import dataclass, field

from django.core.paginator import Paginator
from django.db.models import Count
from django.http import HttpRequest, HttpResponse

from data_collection.models import Event
from data_collection.models.events import still_open
from infrastructure.errors import InputError
from infrastructure.storable import storable_text
from telemetry.models import Device
from telemetry.where import Where
from workbench.admin_pages import admin_page
from workbench.pages.fleet import Heard, device_names, heard_by_device
from workbench.pages.parts import Context, render_parts

PER_PAGE = 50


@dataclass(slots=True)
class DeviceRow:
    name: str
    settings: Device | None
    open_events: int
    heard: list[Heard] = field(default_factory=list)

    @property
    def last_heard(self) -> int:
        return max((last.received for last in self.heard), default=0)

    @property
    def is_simulated(self) -> bool:
        return bool(self.heard) and all(last.simulated for last in self.heard)


@admin_page("access.read_data", "telemetry.view_device", "data_collection.view_event")
def device_list(request: HttpRequest) -> HttpResponse:
    return render_parts(request, "pages/devices.html", "Devices", {"device_rows": lambda: _listing(request)})


def _listing(request: HttpRequest) -> Context:
    search, topic = (storable_text(request.GET.get(name, "").strip()) for name in ("q", "topic"))
    try:
        names = device_names(Where.parse(request.GET.get("where")), search, topic)
    except InputError as mistake:
        return {"mistake": mistake.message}
    page = Paginator(names, PER_PAGE).get_page(request.GET.get("p"))
    return {"page": page, "rows": _rows(list(page))}


def _rows(names: list[str]) -> list[DeviceRow]:
    settings = Device.objects.in_bulk(names, field_name="name")
    counts = dict(still_open(Event.objects.order_by()).values_list("device").annotate(Count("id")))
    heard = heard_by_device(names)
    return [DeviceRow(name, settings.get(name), counts.get(name, 0), heard[name]) for name in names]
