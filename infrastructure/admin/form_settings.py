"""An admin form and its inlines as settings to merge, in the text that a browser posts."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.text import capfirst

from infrastructure.admin.saving import UNTOUCHED, Merge, Stamp, clash_text

Inputs = dict[str, list[str]]  # values, by the input's name


class FormSettings:
    """Each field is a setting, and so is each row of an inline. Rows with no id are one setting together.

    The form is unbound. It may have `formsets` of its own, and fields that it `merges_itself`.
    """

    def __init__(self, form: Any, inlines: Iterable[Any]) -> None:
        self._form = form
        self._formsets = [*inlines, *getattr(form, "formsets", {}).values()]
        self._labels = {field.name: str(field.label) for field in form}
        self._unshown = _unshown(form)
        left_out = {*getattr(form, "merges_itself", ())}
        left_out.update(name for names, _ in self._unshown.values() for name in names)
        self._fields = {
            field.name: _inputs(field)
            for field in form
            if not (field.field.disabled or field.name in left_out or is_never_sent_back(field))
        }
        rows = [row for formset in self._formsets for row in formset.initial_forms]
        shown = [*self._fields.values(), *(_inputs(field) for row in rows for field in row)]
        self.stored = self._read({name: values for inputs in shown for name, values in inputs.items()})
        self.stored |= {name: value for name, (_, value) in self._unshown.items()}
        self.replacing = {name for names, value in self._unshown.values() if value for name in names}

    def merge(self, stamp: Stamp, data: QueryDict, files: Iterable[str]) -> Merge:
        """Writes what only the other changed into `data`."""
        typed = self._read(dict(data.lists()))
        for name, (inputs, _) in self._unshown.items():
            typed[name] = ["given"] if any(data.get(one) or one in files for one in inputs) else UNTOUCHED
        merge = stamp.merge(typed, self.stored)
        for name in self._fields.keys() & merge.taken:
            for input_name, values in merge.values[name].items():
                data.setlist(input_name, values)
                if not values:
                    del data[input_name]
        for formset in self._formsets:
            if any(_is_of(formset, name) for name in merge.taken + merge.clashes):
                rows = {name: row for name, row in merge.values.items() if row and _is_of(formset, name)}
                if formset.prefix in merge.taken:
                    _write_rows(data, formset, rows.get(formset.prefix, []), [])
                elif formset.prefix not in merge.clashes:
                    kept = [row for name, row in rows.items() if name in self.stored]
                    _write_rows(data, formset, kept, [rows[name] for name in rows if name not in self.stored])
        return merge

    def label(self, name: str) -> str:
        for formset in self._formsets:
            if _is_of(formset, name):
                noun = formset.model._meta.verbose_name if hasattr(formset, "model") else formset.prefix
                return capfirst(noun)
        return self._labels.get(name) or capfirst(name.replace("_", " "))

    def clashes(self, merge: Merge) -> Iterator[tuple[str | None, str]]:
        """Each as an error, with its field."""
        for name in merge.clashes:
            if name in self._unshown:
                yield None, clash_text(self.label(name), None)
            else:
                yield name if name in self._fields else None, clash_text(self.label(name), self._words(name))

    def _words(self, name: str) -> str:
        value, field = self.stored.get(name) or {}, self._form.fields.get(name)
        if isinstance(field, forms.ModelChoiceField) and field.queryset is not None:
            return ", ".join(map(str, field.queryset.filter(pk__in=[one for one in value[name] if one])))
        hidden = {
            one.name for formset in self._formsets if not field for one in formset.empty_form.hidden_fields()
        }
        return "; ".join(
            " ".join(text for key, texts in row.items() for text in texts if text and key not in hidden)
            for row in (value if isinstance(value, list) else [value])
        )

    def _read(self, data: Inputs) -> dict[str, Any]:
        found: dict[str, Any] = {
            name: {one: sorted(data.get(one, [])) for one in inputs} for name, inputs in self._fields.items()
        }
        for formset in self._formsets:
            rows = _rows(data, formset.prefix)
            if not hasattr(formset, "model"):
                found[formset.prefix] = rows
                continue
            for place, row in enumerate(rows):
                pk = "".join(row.get(formset.model._meta.pk.name, []))
                found[f"{formset.prefix}-{pk or f'new{place}'}"] = row
        return found


def is_never_sent_back(field: forms.BoundField) -> bool:
    """A file, or a secret: a page that comes back with a mistake has lost it."""
    widget = field.field.widget
    return isinstance(widget, forms.FileInput) or not getattr(widget, "render_value", True)


def as_new_rows(data: QueryDict, inlines: Iterable[Any]) -> None:
    for formset in inlines:
        _write_rows(data, formset, [], _rows(dict(data.lists()), formset.prefix))


def _unshown(form: Any) -> dict[str, tuple[list[str], Any]]:
    """The settings that the form replaces without showing them: their fields, and what is stored.

    `new_x` and `remove_x` stand for the column whose name ends in x. A form may name more in `unshown`.
    """
    found = dict(getattr(form, "unshown", {}))
    for column in form.instance._meta.concrete_fields:
        names = [
            name
            for name in form.fields
            if (match := re.fullmatch("(?:new|remove)(_.+)", name)) and f"_{column.name}".endswith(match[1])
        ]
        if names:
            found[column.name] = names, column.value_from_object(form.instance)
    return found


def _inputs(field: forms.BoundField) -> Inputs:
    widget: Any = getattr(field.field.widget, "widget", field.field.widget)  # the admin wraps some
    parts = [("", widget, field.value())]
    if hasattr(widget, "decompress"):  # it has several inputs, as a date and a time do
        parts = list(
            zip(widget.widgets_names, widget.widgets, widget.decompress(field.value()), strict=False)
        )
    return {field.html_name + suffix: _values(part, value) for suffix, part, value in parts}


def _values(widget: forms.Widget, value: Any) -> list[str]:
    if isinstance(widget, forms.CheckboxInput):
        return ["on"] if widget.check_test(value) else []
    shown = widget.format_value(value)
    return list(map(str, shown)) if isinstance(shown, list) else [str(shown or "")]


def _is_of(formset: Any, name: str) -> bool:
    return f"{name}-".startswith(f"{formset.prefix}-")


def _rows(data: Inputs, prefix: str) -> list[Inputs]:
    rows: dict[int, Inputs] = {}
    for name, values in data.items():
        if match := re.fullmatch(rf"{re.escape(prefix)}-(\d{{1,9}})-(.+)", name):
            rows.setdefault(int(match[1]), {})[match[2]] = values
    return [rows[place] for place in sorted(rows)]


def _write_rows(data: QueryDict, formset: Any, stored: list[Inputs], new: list[Inputs]) -> None:
    for name in [name for name in data if _is_of(formset, name.removeprefix("initial-"))]:
        del data[name]
    ids = (formset.model._meta.pk.name, formset.fk.name) if new else ()
    rows = [*stored, *({name: row[name] for name in row if name not in ids} for row in new)]
    data[f"{formset.prefix}-INITIAL_FORMS"] = str(len(stored))
    data[f"{formset.prefix}-TOTAL_FORMS"] = str(len(rows))
    for place, row in enumerate(rows):
        for name in filter(row.get, row):
            data.setlist(f"{formset.prefix}-{place}-{name}", row[name])
