"""The filter by trial, beside the lists of events and poses."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from data_collection.models import Trial
from infrastructure.models.validated import read_id

MAX_OFFERED = 5


def trial_filter(time: str) -> type[admin.SimpleListFilter]:
    class TrialFilter(admin.SimpleListFilter):
        title = parameter_name = "trial"

        def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
            latest = Trial.objects.live().select_related("scenario")[:MAX_OFFERED]
            trials = dict.fromkeys(filter(None, [*latest, self._chosen()]))
            return [(trial.pk, str(trial)) for trial in trials]

        def has_output(self) -> bool:
            return bool(self.lookup_choices or self.value())  # or Django would not apply it

        def queryset(self, request: HttpRequest, rows: Any) -> Any:
            if not self.value():
                return rows
            return trial.own(rows, time) if (trial := self._chosen()) else rows.none()

        def _chosen(self) -> Trial | None:
            key = read_id(self.value() or "")
            return Trial.objects.filter(pk=key).first() if key else None

    return TrialFilter
