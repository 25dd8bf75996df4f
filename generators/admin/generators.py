from pkgutil import resolve_name
from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path
from django.views.decorators.http import require_POST
from unfold.decorators import display

from generators.admin.panels import STATUS_COLOURS, config_as_code, preview_grids, run_panel
from generators.kinds import KINDS
from generators.models import Generator
from infrastructure.admin.display import NOTHING
from infrastructure.admin.validated import ValidatedAdmin, ValidatedForm
from infrastructure.errors import InputError


@admin.register(Generator)
class GeneratorAdmin(ValidatedAdmin):
    list_display = ["key", "kind", "state", "sent", "version", "note"]
    list_filter = ["kind"]
    search_fields = ["key"]
    keeps_fresh = True
    actions = ["start", "pause"]
    change_form_template = "generators/change_form.html"

    class Media:
        css = {"all": ["generators/page.css"]}
        js = ["generators/page.js"]

    def get_urls(self) -> list[Any]:
        view = self.admin_site.admin_view
        return [
            path("add/preview/", view(self.preview_view)),
            path("<int:pk>/change/preview/", view(self.preview_view)),
            path("<int:pk>/change/run/", view(self.run_view)),
            path(
                "<int:pk>/control/",
                view(require_POST(self.control_view)),
                name="generators_generator_control",
            ),
            *super().get_urls(),
        ]

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        if request.GET.get("kind") in KINDS or not self.has_add_permission(request):
            return super().add_view(request, form_url, extra_context)
        context = {"title": "Add generator", "opts": self.opts, "kinds": KINDS, "media": self.media}
        return render(request, "generators/choose_kind.html", self.admin_site.each_context(request) | context)

    def get_fieldsets(self, request: HttpRequest, obj: Generator | None = None) -> Any:
        if self._only_looks(request, obj):
            return [(None, {"fields": ["key", "kind", "settings", "deliver", "autostart"]})]
        return [
            (None, {"fields": ["key", "seed", "deliver", "autostart"]}),
            *self._form(request, obj).sections,
        ]

    def get_readonly_fields(self, request: HttpRequest, obj: Generator | None = None) -> Any:
        return ["settings"] if self._only_looks(request, obj) else []

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        form = ValidatedForm if self._only_looks(request, obj) else self._form(request, obj)
        return super().get_form(request, obj, change, **kwargs | {"form": form})

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> Any:
        if generator := kwargs.get("obj"):
            context["panel"] = self._panel(request, generator.pk)
        return super().render_change_form(request, context, *args, **kwargs)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Its tables and log go with it, and are too many to list."""
        return [str(one) for one in objs], {self.opts.verbose_name_plural: len(objs)}, set(), []

    def run_view(self, request: HttpRequest, pk: int) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        return render(request, "generators/run_panel.html", {"panel": self._panel(request, pk)})

    def control_view(self, request: HttpRequest, pk: int) -> HttpResponse:
        if not self.has_change_permission(request):
            raise PermissionDenied
        generator = get_object_or_404(Generator, pk=pk)
        if "pause" in request.POST:
            generator.pause()
        else:
            self._start(request, generator, afresh="afresh" in request.POST)
        return redirect("admin:generators_generator_change", pk)

    def preview_view(self, request: HttpRequest, pk: int | None = None) -> HttpResponse:
        """Of the form as it is posted, or with a GET of what is stored."""
        stored = Generator.objects.filter(pk=pk or 0).first()
        may_edit = self.has_change_permission if stored else self.has_add_permission
        if not (may_edit if request.method == "POST" else self.has_view_permission)(request):
            raise PermissionDenied
        generator = stored
        if request.method == "POST":
            data = request.POST.copy()
            data["key"] = data.get("key") or "draft"
            form = self.get_form(request, stored)(data, request.FILES, instance=stored)
            form.validate_unique = lambda: None
            if not form.is_valid():
                return render(request, "generators/preview.html", {"mistakes": form.messages()})
            generator = form.instance
        if generator is None:
            raise Http404
        try:
            context = {"grids": preview_grids(generator.preview()), "seed": generator.definition().seed}
            return render(request, "generators/preview.html", context)
        except InputError as mistake:
            return render(request, "generators/preview.html", {"mistakes": [mistake.message]})

    @display(description="Status", label=STATUS_COLOURS)
    def state(self, generator: Generator) -> str:
        return generator.status

    @admin.display(description="Messages in this run")
    def sent(self, generator: Generator) -> str:
        return f"{run.messages:,}" if (run := generator.run) else NOTHING

    def note(self, generator: Generator) -> str:
        return run.note if (run := generator.run) and run.note else NOTHING

    @admin.display(description="Config")
    def settings(self, generator: Generator) -> str:
        return config_as_code(generator.config)

    @admin.action(description="Start, or resume", permissions=["change"])
    def start(self, request: HttpRequest, generators: QuerySet[Generator]) -> None:
        for generator in generators:
            self._start(request, generator)

    @admin.action(description="Pause", permissions=["change"])
    def pause(self, request: HttpRequest, generators: QuerySet[Generator]) -> None:
        for generator in generators:
            generator.pause()

    def _start(self, request: HttpRequest, generator: Generator, afresh: bool = False) -> None:
        try:
            generator.start(afresh=afresh)
        except InputError as mistake:
            self.message_user(request, f'"{generator}" cannot start. {mistake.message}', messages.ERROR)

    def _panel(self, request: HttpRequest, pk: int) -> dict[str, Any]:
        stored = get_object_or_404(Generator, pk=pk)  # a form's instance may hold a config that was refused
        return run_panel(stored) | {"may_control": self.has_change_permission(request)}

    def _only_looks(self, request: HttpRequest, generator: Generator | None) -> bool:
        return generator is not None and not self.has_change_permission(request, generator)

    def _form(self, request: HttpRequest, generator: Generator | None) -> Any:
        kind = generator.kind if generator else request.GET.get("kind") or request.POST.get("kind", "")
        if kind not in KINDS:
            raise Http404("There is no such kind of generator.")
        form = resolve_name(KINDS[kind].form)
        return type(form)(form.__name__, (form,), {"kind": kind})
