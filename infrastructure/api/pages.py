"""How the API's lists are cut into pages."""

from typing import Any

from django.core.exceptions import ValidationError
from rest_framework.exceptions import NotFound
from rest_framework.pagination import CursorPagination
from rest_framework.request import Request


class ByCursor(CursorPagination):
    """By cursor: a late page costs no more than the first, and rows that arrive meanwhile shift nothing."""

    ordering = "pk"
    page_size = 100
    page_size_query_param = "page_size"
    max_page_size = 1000

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> list[Any] | None:
        cursor = self.decode_cursor(request)
        if cursor and cursor.position is not None:
            column = self.get_ordering(request, queryset, view)[0].lstrip("-")
            try:
                queryset.filter(**{column: cursor.position})
            except (ValueError, ValidationError):
                raise NotFound(self.invalid_cursor_message) from None
        return super().paginate_queryset(queryset, request, view)
