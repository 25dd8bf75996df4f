"""The base of every admin form: it loses nothing that was typed, and overwrites nobody's work."""

from dataclasses import dataclass, field
from typing import Any

from django import forms
from django.contrib.admin.utils import flatten_fieldsets, unquote
from django.core.exceptions import ValidationError
from django.db import models
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

from infrastructure.admin.form_settings import FormSettings, as_new_rows, is_never_sent_back
from infrastructure.admin.lists import ListAdmin
from infrastructure.admin.moment_field import MomentField, MomentWidget
from infrastructure.admin.saving import Saving, Stamp, answer_before_save, deleted_text

_LOST = "_lost"  # the files and secrets that an earlier answer asked for again
_WITHOUT = "_without"  # those of them that the user has chosen to leave empty
_GIVE_AGAIN = "Nothing is saved until you give this again: a secret or file is never sent back to the page."


@dataclass(slots=True)
class _Post:
    """Kept on the request, for the steps of Django's view."""

    saving: Saving
    stamp: Stamp = field(default_factory=Stamp)  # for the page, should it come back
    errors: list[tuple[str | None, str]] = field(default_factory=list)
    replacing: set[str] = field(default_factory=set)  # the inputs for which a secret or file is stored


def _give_again(name: str, post: _Post) -> str:
    return _GIVE_AGAIN + " To keep the stored one instead, open this form anew." * (name in post.replacing)


def _ask_again(lost: forms.BoundField, post: _Post, is_waived: bool) -> None:
    if lost.data and not lost.errors:
        lost.form.add_error(lost.name, _give_again(lost.name, post))
    if lost.name in post.replacing:
        lost.field.widget.attrs.pop("placeholder", None)  # which offers to keep the stored one
    elif not lost.field.required:
        box = {"help": lost.help_text, "name": lost.name, "is_waived": is_waived}
        lost.help_text = render_to_string("forms/without.html", box)


class SafeFormAdmin(ListAdmin):
    formfield_overrides: Any = {models.DateTimeField: {"form_class": MomentField, "widget": MomentWidget}}
    warn_unsaved_form = True
    change_form_before_template = "forms/stamp.html"

    def changeform_view(
        self, request: Any, object_id: str | None = None, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        view = super().changeform_view
        may_save = (self.has_change_permission if object_id else self.has_add_permission)(request)
        if request.method != "POST" or not may_save:
            return answer_before_save(request, may_save) or view(request, object_id, form_url, extra_context)
        request.form_post = post = _Post(Saving(request))
        with post.saving.alone():
            if answer := post.saving.repeated():
                return answer
            if object_id and not self._merge(request, object_id, post):
                object_id = None
            try:
                return view(request, object_id, form_url, extra_context)
            except ValidationError as refusal:  # by the save itself, which was rolled back
                post.errors += [(None, message) for message in refusal.messages]
            for file in request.FILES.values():
                file.seek(0)
            return view(request, object_id, form_url, extra_context)

    def get_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        form: Any = super().get_form(request, *args, **kwargs)
        if not (post := getattr(request, "form_post", None)):
            return form

        def full_clean(self: Any) -> None:
            form.full_clean(self)
            if not self.is_bound:
                return
            for name, message in post.errors:
                self.add_error(name, message)
            for name in self.fields.keys() & request.POST.getlist(_LOST):
                if name in self.errors or self.fields[name].to_python(self[name].data):
                    continue
                # Having none is a choice. Falling back on the stored one would pass for having saved the new.
                is_removed = self.cleaned_data.get(f"remove{name.removeprefix('new')}")
                if not (is_removed if name in post.replacing else name in request.POST.getlist(_WITHOUT)):
                    self.add_error(name, _give_again(name, post))

        return type(form)(form.__name__, (form,), {"full_clean": full_clean})

    def render_change_form(self, request: Any, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        form, row = context["adminform"].form, context["original"]
        if form.is_bound:
            post, asked = request.form_post, request.POST.getlist(_LOST)
            lost = [one for one in form if is_never_sent_back(one) and (one.data or one.name in asked)]
            for one in lost:
                _ask_again(one, post, is_waived=one.name in request.POST.getlist(_WITHOUT))
            context |= {"stamp": post.stamp, "lost": [one.name for one in lost]}
        elif row is None:
            context["stamp"] = Stamp()
        elif self.has_change_permission(request, row):
            inlines = [inline.formset for inline in context["inline_admin_formsets"]]
            context["stamp"] = Stamp.of(FormSettings(form, inlines).stored)
        return super().render_change_form(request, context, *args, **kwargs)

    def construct_change_message(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        changes = super().construct_change_message(request, *args, **kwargs)
        return request.form_post.saving.for_log(changes) if hasattr(request, "form_post") else changes

    def _merge(self, request: Any, object_id: str, post: _Post) -> bool:
        """Brings the posted form up to date with the stored row. False if it must be added anew."""
        saving, request.POST = post.saving, request.POST.copy()
        if row := self.get_object(request, unquote(object_id)):
            # Locked, and read again, since the API changes some rows without the lock of the rules.
            list(self.model._base_manager.select_for_update().filter(pk=row.pk).values("pk"))
            row = self.get_object(request, unquote(object_id))
        inlines = [kind(instance=row) for kind, _ in self.get_formsets_with_inlines(request, row)]
        if row is None:
            if saving.stamp and not saving.adds:
                post.errors.append((None, deleted_text(self.opts.verbose_name)))
                as_new_rows(request.POST, inlines)
            return saving.stamp is None
        fields = flatten_fieldsets(self.get_fieldsets(request, row))
        settings = FormSettings(
            self.get_form(request, row, change=True, fields=fields)(instance=row), inlines
        )
        post.stamp, post.replacing = Stamp.of(settings.stored), settings.replacing
        if saving.stamp:
            merge = settings.merge(saving.stamp, request.POST, request.FILES)
            saving.report(row, merge, settings.label)
            post.errors += settings.clashes(merge)
        return True
