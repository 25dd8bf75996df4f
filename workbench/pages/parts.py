"""A page made of parts, each of which the browser asks for again, as `?part=name`, to keep it fresh."""

from collections.abc import Callable
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.template.loader import render_to_string

from workbench.admin_pages import render_page

Context = dict[str, Any]


def render_parts(
    request: HttpRequest, template: str, title: str, parts: dict[str, Callable[[], Context]], **shared: Any
) -> HttpResponse:
    """The part `tail` is the template pages/parts/tail.html, and the page has it as `{{ parts.tail }}`."""

    def rendered(name: str) -> str:
        return render_to_string(f"pages/parts/{name}.html", shared | parts[name](), request)

    if (asked := request.GET.get("part")) is None:
        return render_page(request, template, title, parts={name: rendered(name) for name in parts}, **shared)
    if asked not in parts:
        raise Http404
    return HttpResponse(rendered(asked))
