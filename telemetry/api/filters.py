"""Query parameters that refuse what they cannot read, since ignoring one would list the wrong rows."""

import re
from datetime import datetime
from typing import Any

from django import forms
from django_filters import rest_framework as filters

from telemetry.errors import InputError
from telemetry.times import parse_time, to_datetime

# The plus of a zone such as +02:00 arrives as a space unless the caller escaped it.
_UNESCAPED_ZONE = re.compile(r"(?<=:\d\d)(\.\d+)? (?=\d\d:?\d\d$)")
_ANSWERS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


class _Moment(forms.Field):
    def to_python(self, value: Any) -> datetime | None:
        try:
            return to_datetime(parse_time(_UNESCAPED_ZONE.sub(r"\1+", value))) if value else None
        except InputError as mistake:
            raise forms.ValidationError(mistake.message) from None


class _YesNo(forms.Field):
    def to_python(self, value: Any) -> bool | None:
        if value and value.lower() not in _ANSWERS:
            raise forms.ValidationError(f'Write true or false, not "{value}".')
        return _ANSWERS[value.lower()] if value else None


class MomentFilter(filters.DateTimeFilter):
    field_class = _Moment


class YesNoFilter(filters.BooleanFilter):
    field_class = _YesNo

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, widget=forms.TextInput, **kwargs)
