"""The date and time boxes of a form. Django's own refuse the hour that clocks repeat."""

from datetime import datetime, time
from datetime import timezone as fixed_zone
from typing import Any

from django import forms
from django.utils import timezone
from unfold.widgets import UnfoldAdminSplitDateTimeWidget

from infrastructure.user_zone import local_time


class MomentWidget(UnfoldAdminSplitDateTimeWidget):
    def decompress(self, value: datetime | None) -> Any:
        return local_time(value).split(" ") if value else [None, None]


class _TimeField(forms.TimeField):
    input_formats = ["%H:%M:%S", "%H:%M:%S.%f", "%H:%M", "%H:%M:%S%z", "%H:%M%z"]

    def strptime(self, value: str, format: str) -> time:
        return datetime.strptime(value, format).timetz()  # noqa: DTZ007  # `compress` gives it a zone


class MomentField(forms.SplitDateTimeField):
    """A repeated time is the first of the two, unless an offset follows it."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        date, clock = self.fields
        self.fields = [date, _TimeField(required=False, error_messages=clock.error_messages)]

    def compress(self, data_list: Any) -> Any:
        if data_list and None not in data_list:
            typed = datetime.combine(*data_list)
            moment = typed if typed.tzinfo else timezone.make_aware(typed)
            if moment.utcoffset() >= moment.replace(fold=1).utcoffset():  # type: ignore[operator]
                return moment.replace(tzinfo=fixed_zone(moment.utcoffset()))  # type: ignore[arg-type]
        return super().compress(data_list)  # which refuses what is missing, or was skipped in spring
