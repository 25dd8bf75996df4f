"""Pages that live inside the admin without belonging to one model."""

from collections.abc import Callable
from typing import Any

from django.contrib import admin
from django.contrib.auth.decorators import permission_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

View = Callable[..., Any]


def admin_page(*permissions: str) -> Callable[[View], View]:
    """The view needs a staff login and all the permissions, and is never cached."""
    return lambda view: admin.site.admin_view(permission_required(permissions, raise_exception=True)(view))


def render_page(request: HttpRequest, template: str, title: str, **context: Any) -> HttpResponse:
    """For a template that extends workbench/base.html."""
    return render(request, template, {**admin.site.each_context(request), "title": title, **context})
