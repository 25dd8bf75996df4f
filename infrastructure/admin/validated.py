"""The bases of every admin page for a ValidatedModel."""

import json
from typing import Any

from django import forms
from django.apps import apps
from django.contrib import messages
from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import models
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from unfold.widgets import UnfoldAdminTextareaWidget

from infrastructure.admin.display import CODE_STYLE
from infrastructure.admin.lists import ListAdmin
from infrastructure.admin.safe_form import SafeFormAdmin
from infrastructure.models.validated import changes_by, read_id

_TEXT_FIELDS = (models.CharField, models.TextField, models.JSONField)


class ValidatedForm(forms.ModelForm):
    def _post_clean(self) -> None:
        if not self.errors:  # or the model would be judged without the faulty fields, and mislead
            super()._post_clean()  # type: ignore[misc]

    def _update_errors(self, errors: ValidationError) -> None:
        """A mistake in a field that the form does not show goes to the top of the page."""
        shown: dict[str, list[Any]] = {}
        for name, found in errors.update_error_dict({}).items():
            shown.setdefault(name if name in self.fields else NON_FIELD_ERRORS, []).extend(found)
        super()._update_errors(ValidationError(shown))  # type: ignore[misc]


class IndentedJSONField(forms.JSONField):
    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, dict | list):
            return json.dumps(value, indent=2, ensure_ascii=False)
        return "" if value is None else super().prepare_value(value)


def _name_links() -> None:
    """Django's own names for them, on a delete page, are such as "Trigger_variables object (27)"."""
    models_made: Any = apps.get_models(include_auto_created=True)
    for model in (one for one in models_made if one._meta.auto_created):
        ends = [field for field in model._meta.fields if field.is_relation]
        kinds = " and ".join(str(end.related_model._meta.verbose_name) for end in ends)
        model._meta.verbose_name, model._meta.verbose_name_plural = f"link of {kinds}", f"links of {kinds}"
        model.__str__ = lambda row, ends=ends: " and ".join(str(getattr(row, end.name)) for end in ends)


_name_links()


class _Admin(ListAdmin):
    def lookup_allowed(self, lookup: str, value: Any, request: HttpRequest | None = None) -> bool:
        """PostgreSQL raises an error on a NUL."""
        return "\0" not in value and super().lookup_allowed(lookup, value, request)


class ValidatedAdmin(_Admin, SafeFormAdmin):
    """Shows the model's refusals, of deletes too, and records who makes each change."""

    form = ValidatedForm
    change_form_outer_after_template = "pages/last_change.html"
    formfield_overrides = {
        **SafeFormAdmin.formfield_overrides,
        models.TextField: {"widget": UnfoldAdminTextareaWidget(attrs={"rows": 2})},
        models.JSONField: {
            "form_class": IndentedJSONField,
            "widget": UnfoldAdminTextareaWidget(attrs={"rows": 6, "style": CODE_STYLE}),
        },
    }

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        return self._attributed(super().changeform_view, request, *args, **kwargs)

    def changelist_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        return self._attributed(super().changelist_view, request, *args, **kwargs)

    def delete_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        return self._attributed(super().delete_view, request, *args, **kwargs)

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        """An autocomplete box crashes on an id that is no number."""
        initial: dict[str, Any] = super().get_changeform_initial_data(request)
        for name in self.autocomplete_fields:
            if read_id(request.GET.get(name, "")) is None:
                initial.pop(name, None)
        return initial

    def lookup_allowed(self, lookup: str, value: Any, request: HttpRequest | None = None) -> bool:
        """Django filters by any field that the address names, which would give a secret away letter by letter."""
        offered = {*self.search_fields, *(getattr(one, "parameter_name", one) for one in self.list_filter)}
        texts = {field.name for field in self.opts.fields if isinstance(field, _TEXT_FIELDS)}
        if lookup.partition("__")[0] in texts - offered:
            return False
        return super().lookup_allowed(lookup, value, request)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        refusals = []
        for row in objs:
            try:
                row.clean_delete()
            except ValidationError as refusal:
                refusals += refusal.messages
        return ([], {}, set(), refusals) if refusals else super().get_deleted_objects(objs, request)

    def _attributed(self, view: Any, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        try:
            with changes_by(request.user):
                return view(request, *args, **kwargs)
        except ValidationError as refusal:  # from an action, or from a change that another got in ahead of
            if request.method != "POST":
                raise
            self.message_user(request, " ".join(refusal.messages), messages.ERROR)
            return HttpResponseRedirect(request.get_full_path())


class ReadOnlyAdmin(_Admin):
    """For rows that only Tidegate writes."""

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
