"""What every list in the admin shares: its search, and filters that keep each other."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest
from unfold.admin import ModelAdmin
from unfold.contrib.filters.admin import TextFilter
from unfold.paginator import InfinitePaginator
from unfold.views import ChangeList

from infrastructure.errors import InputError
from infrastructure.search import holding, name_meant, words_of


class _ChangeList(ChangeList):
    def get_filters(self, request: HttpRequest) -> Any:
        """Unfold's form of filters sends a chosen link along only if its filter has these two."""
        found = super().get_filters(request)
        for one in found[0]:
            if isinstance(one, admin.SimpleListFilter):
                vars(one).update(lookup_kwarg=one.parameter_name, lookup_val=[one.value()])
        return found


class ListAdmin(ModelAdmin):
    keeps_fresh = False  # whether its cells and read-only fields follow the running system with no reload
    list_after_template = change_form_after_template = "pages/fresh_admin.html"

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> Any:
        return _ChangeList

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> tuple[Any, bool]:
        try:
            return self.search(queryset, search_term), False
        except InputError as mistake:
            messages.error(request, mistake.message)
            return queryset.none(), False

    def search(self, rows: Any, text: str) -> Any:
        return rows.filter(*(holding(word, self.search_fields) for word in words_of(text)))


class LongListAdmin(ListAdmin):
    """Never counts the rows."""

    paginator = InfinitePaginator
    list_per_page = 50
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    list_disable_select_all = True
    list_filter_submit = True
    sortable_by: Any = ()


class TypedFilter(TextFilter):
    """A text box. Text that `choose` refuses lists nothing, and the page says why."""

    def choose(self, rows: Any, text: str) -> Any:
        raise NotImplementedError

    def queryset(self, request: HttpRequest, rows: Any) -> Any:
        try:
            return self.choose(rows, text) if (text := self.value()) and text.strip() else rows
        except InputError as mistake:
            messages.error(request, mistake.message)
            return rows.none()


def exact_filter(field: str, title: str) -> type[TypedFilter]:
    """Django's own filter would read the whole table to offer choices."""

    class ExactFilter(TypedFilter):
        parameter_name = field

        def choose(self, rows: QuerySet[Any], text: str) -> QuerySet[Any]:
            return rows.filter(**{field: name_meant(text, rows.model.objects.all(), field)})

    ExactFilter.title = title
    return ExactFilter
