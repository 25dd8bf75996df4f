"""For lists that may hold millions of rows."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from unfold.admin import ModelAdmin
from unfold.contrib.filters.admin import TextFilter
from unfold.paginator import InfinitePaginator

from infrastructure.storable import storable_text


class LongListAdmin(ModelAdmin):
    """Never counts the rows."""

    paginator = InfinitePaginator
    list_per_page = 50
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    list_disable_select_all = True
    list_filter_submit = True
    sortable_by: Any = ()


def exact_filter(field: str, title: str) -> type[TextFilter]:
    """A text box. Django's own filter would read the whole table to offer choices."""

    class ExactFilter(TextFilter):
        parameter_name = field

        def queryset(self, request: HttpRequest, rows: QuerySet[Any]) -> QuerySet[Any]:
            text = self.value()
            return rows.filter(**{field: storable_text(text)}) if text else rows

    ExactFilter.title = title
    return ExactFilter
