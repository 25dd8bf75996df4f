"""Showing values on admin pages. Whatever came from a user or a message is escaped."""

from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from django.contrib import admin
from django.urls import reverse
from django.utils.html import format_html
from django.utils.text import Truncator, capfirst

from infrastructure.times import to_datetime
from infrastructure.user_zone import local_time
from infrastructure.value_text import pairs_text

CODE_STYLE = "font-family: ui-monospace, monospace"
NOTHING = "-"


def moment(value: datetime | int | None) -> str:
    """A datetime, or nanoseconds with 0 for never, to the second, in the user's zone."""
    if not value:
        return NOTHING
    shown = to_datetime(value) if isinstance(value, int) else value
    return format_html(
        '<time class="whitespace-nowrap" datetime="{0}" title="{0}">{1}</time>',
        shown.isoformat(),
        local_time(shown),
    )


def moment_of(field: str, title: str) -> Any:
    """A column, or a read-only field."""

    def show(row: Any) -> str:
        return moment(getattr(row, field))

    show.__name__ = f"{field}_shown"
    return admin.display(description=capfirst(title), ordering=field)(show)


def code(text: str, max_length: int | None = None) -> str:
    shown = Truncator(text).chars(max_length) if max_length else text
    style = f"{CODE_STYLE}; white-space: pre-wrap; overflow-wrap: anywhere"
    return format_html('<span style="{}">{}</span>', style, shown) if text else NOTHING


def brief(values: dict[str, Any], max_length: int = 80) -> str:
    return code(pairs_text(values), max_length)


def link(url: str, text: object) -> str:
    return format_html('<a class="text-link" href="{}">{}</a>', url, text)


def link_to_list(model: str, text: object, **filters: object) -> str:
    """`model` is as in the admin's URL names, such as `data_collection_event`."""
    return link(f"{reverse(f'admin:{model}_changelist')}?{urlencode(filters)}", text)
