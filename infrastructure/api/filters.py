"""Query parameters that refuse what they cannot read, since ignoring one would list the wrong rows."""

import re
from collections.abc import Collection
from datetime import datetime
from typing import Any

from django import forms
from django.db import models
from django.http import QueryDict
from django_filters import rest_framework as filters
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request

from infrastructure.errors import InputError, suggestion
from infrastructure.times import parse_time, to_datetime

# The plus of a zone such as +02:00 arrives as a space unless the caller escaped it.
_UNESCAPED_ZONE = re.compile(r"(?<=:\d\d)(\.\d+)? (?=\d\d:?\d\d$)")
_ANSWERS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
_ON_ONE_ROW = ("retrieve", "update", "partial_update", "destroy")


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


class _FilterSet(filters.FilterSet):
    FILTER_DEFAULTS = filters.FilterSet.FILTER_DEFAULTS | {models.BooleanField: {"filter_class": YesNoFilter}}


class StrictFilters(filters.DjangoFilterBackend):
    """The filters of every list. A view that reads more of the query names its `query_serializer`."""

    filterset_base = _FilterSet

    def filter_queryset(self, request: Request, queryset: Any, view: Any) -> Any:
        if getattr(view, "action", None) not in _ON_ONE_ROW:
            self._check(request.query_params, queryset, view)
        return super().filter_queryset(request, queryset, view)

    def _check(self, query: QueryDict, queryset: Any, view: Any) -> None:
        own = getattr(view, "query_serializer", None)
        known = list(own().fields) if own else []
        # With arguments in its path, a view lists a row's parts, which the filters are not for.
        if not view.kwargs and (filterset := self.get_filterset_class(view, queryset)):
            known += filterset.base_filters
        if view.paginator:
            known += [view.paginator.cursor_query_param, view.paginator.page_size_query_param]
        if columns := getattr(view, "ordering_fields", None):
            known.append("ordering")
        _check_names([name for name in query if name != "format"], known)
        if repeated := [name for name, values in query.lists() if len(set(values)) > 1]:
            raise ValidationError({name: ["Give this only once."] for name in repeated})
        orders = [sign + column for column in columns or () for sign in ("", "-")]
        if query.get("ordering", "") not in ("", *orders):
            raise ValidationError({"ordering": [f"Write {' or '.join(orders)}."]})
        if not re.fullmatch(r"(0*[1-9][0-9]{0,17})?", query.get("page_size", "")):
            raise ValidationError({"page_size": ["Write a whole number above 0."]})


def _check_names(given: Collection[str], known: Collection[str]) -> None:
    if unknown := [name[:100] for name in given if name not in known]:
        others = f" This list takes: {', '.join(known)}." if known else ""
        raise ValidationError(
            {name: [f"There is no such filter.{suggestion(name, known) or others}"] for name in unknown[:10]}
        )
