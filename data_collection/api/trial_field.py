"""The `trial` of an event or a pose: as a field, and as a filter."""

from functools import cached_property
from typing import Any

from django.db.models import QuerySet
from django_filters import rest_framework as filters
from rest_framework.fields import SkipField
from rest_framework.relations import PKOnlyObject

from data_collection.models.trials import Trial, TrialTimes
from infrastructure.api.validated import LinkField
from infrastructure.models.validated import read_id


class TrialField(LinkField):
    """Takes a trial's URL or id. Shows the one that the row names, or else the one that covers its time."""

    def __init__(self, time: str) -> None:
        super().__init__("trial-detail", queryset=Trial.objects.all(), required=False, allow_null=True)
        self._time = time

    @cached_property
    def _times(self) -> TrialTimes:
        return TrialTimes()

    def get_attribute(self, row: Any) -> Any:
        return PKOnlyObject(row.trial_id or self._times.at(getattr(row, self._time)))

    def to_internal_value(self, data: Any) -> Any:
        if (key := read_id(str(data))) is None:
            trial = super().to_internal_value(data)
        elif not (trial := Trial.objects.filter(pk=key).first()):
            self.fail("does_not_exist")
        row = self.parent.instance
        if row and self.get_attribute(row).pk == trial.pk:  # sent back as it was shown
            raise SkipField
        return trial


class TrialFilter(filters.ModelChoiceFilter):
    """Its field name is that of the rows' time."""

    def __init__(self, time: str) -> None:
        super().__init__(time, queryset=Trial.objects.all(), label="A trial's id.")

    def filter(self, rows: QuerySet[Any], trial: Trial | None) -> QuerySet[Any]:
        return trial.own(rows, self.field_name) if trial else rows
