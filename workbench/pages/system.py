from django.http import HttpRequest, HttpResponse

from workbench.admin_pages import admin_page
from workbench.health.checks import examine, parts_in_use
from workbench.pages.parts import render_parts


@admin_page("access.read_data")
def system_page(request: HttpRequest) -> HttpResponse:
    parts = {"checks": lambda: {"findings": examine(parts_in_use())}}
    return render_parts(request, "pages/system.html", "Health", parts)
