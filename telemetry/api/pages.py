"""How the API's lists are cut into pages."""

from rest_framework.pagination import CursorPagination


class ByCursor(CursorPagination):
    """By cursor: a late page costs no more than the first, and rows that arrive meanwhile shift nothing."""

    ordering = "pk"
    page_size = 100
    page_size_query_param = "page_size"
    max_page_size = 1000
