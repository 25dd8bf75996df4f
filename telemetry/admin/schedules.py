"""The pages of schedules."""

from zoneinfo import ZoneInfo

from django.contrib import admin
from django.utils import timezone
from unfold.widgets import UnfoldAdminTextareaWidget

from infrastructure.admin.validated import ValidatedAdmin, ValidatedForm
from infrastructure.times import NEVER, from_datetime, to_datetime
from telemetry.admin.devices import LinesField
from telemetry.models import Schedule


class ScheduleForm(ValidatedForm):
    times = LinesField(
        widget=UnfoldAdminTextareaWidget(attrs={"rows": 3}),
        help_text='One on each line, such as "Mon-Fri 08:00-17:00", "Sat,Sun" or "Fri 17:00-Mon 08:00".',
    )


@admin.register(Schedule)
class ScheduleAdmin(ValidatedAdmin):
    form = ScheduleForm
    list_display = ["name", "periods", "timezone", "now"]
    search_fields = ["name"]

    @admin.display(description="Times")
    def periods(self, schedule: Schedule) -> str:
        return "; ".join(schedule.times)

    def now(self, schedule: Schedule) -> str:
        times, now = schedule.to_times(), from_datetime(timezone.now())
        if (border := times.next_border(now)) == NEVER:
            return "Always inside"
        local = to_datetime(border).astimezone(ZoneInfo(schedule.timezone))
        return f"{'Inside' if times.contains(now) else 'Outside'} until {local:%a %H:%M}"
