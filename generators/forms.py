"""The base of each kind's admin form: real fields and repeated rows, to and from a config."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import orjson
from django import forms
from django.core.exceptions import ValidationError
from unfold import widgets

from generators.models import Generator
from generators.settings import with_path
from infrastructure.admin.display import CODE_STYLE
from infrastructure.admin.validated import ValidatedForm
from infrastructure.errors import InputError

MAX_ROWS = 1000
EMPTY: tuple[Any, ...] = (None, "", [], {})
Place = tuple[forms.BaseForm, str | None]


def text_field(
    label: str, placeholder: str = "", kind: type[forms.Field] = forms.CharField, **options: Any
) -> Any:
    widget = widgets.UnfoldAdminTextInputWidget({"placeholder": placeholder})
    return kind(label=label, required=False, widget=widget, **options)


def code_field(label: str, placeholder: str = "", rows: int = 10, **options: Any) -> Any:
    attributes = {"placeholder": placeholder, "rows": rows, "style": CODE_STYLE, "spellcheck": "false"}
    return CodeField(
        label=label, required=False, widget=widgets.UnfoldAdminTextareaWidget(attributes), **options
    )


def choice_field(label: str, choices: Any, **options: Any) -> Any:
    widget = widgets.UnfoldAdminSelectWidget
    return forms.ChoiceField(label=label, choices=choices, required=False, widget=widget, **options)


def flag_field(label: str, **options: Any) -> Any:
    return forms.BooleanField(label=label, required=False, widget=widgets.UnfoldBooleanWidget, **options)


class CodeField(forms.CharField):
    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")

    def has_changed(self, initial: Any, data: Any) -> bool:
        return self.to_python(initial) != self.to_python(data)


class ValueField(forms.CharField):
    """JSON where the text reads as JSON, such as 5 or true, and otherwise the text itself."""

    def prepare_value(self, value: Any) -> Any:
        return value if value is None or isinstance(value, _Typed) else self.written(value)

    def bound_data(self, data: Any, initial: Any) -> Any:
        return _Typed(data or "")

    def to_python(self, value: Any) -> Any:
        text = super().to_python(value)
        return self.read(text) if text else None

    def has_changed(self, initial: Any, data: Any) -> bool:
        return (self.prepare_value(initial) or "") != (data or "").strip()

    def written(self, value: Any) -> str:
        is_plain = (
            isinstance(value, str) and value and _loosely(value.strip()) == value and value.isprintable()
        )
        return value if is_plain else json.dumps(value, ensure_ascii=False)

    def read(self, text: str) -> Any:
        return _loosely(text)


class ListField(ValueField):
    """Values with commas between them. One that holds a comma needs them all in JSON."""

    def written(self, value: Any) -> str:
        values = value if isinstance(value, list) else [value]
        plain = ", ".join(ValueField.written(self, one) for one in values)
        return plain if self.read(plain) == value else json.dumps(values, ensure_ascii=False)[1:-1]

    def read(self, text: str) -> Any:
        whole = _loosely(f"[{text}]")
        return whole if isinstance(whole, list) else [_loosely(part.strip()) for part in text.split(",")]


class _Typed(str):
    """As it was posted, to be shown again unchanged."""


def _loosely(text: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return text


class RowForm(forms.Form):
    """One row of an inline. The value of its `switch` field decides which of `switched` it shows."""

    may_be_blank = False
    switch = ""
    switched: ClassVar[dict[str, Sequence[str]]] = {}  # by field: the values for which it is shown
    wide: Sequence[str] = ()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.empty_permitted = False  # a row left as it came still counts

    @property
    def is_removed(self) -> bool:
        """The page removes a row by leaving its inputs out."""
        return self.is_bound and not any(self.add_prefix(name) in self.data for name in self.fields)

    def cells(self) -> Iterator[tuple[forms.BoundField, str, bool]]:
        for field in self:
            yield field, " ".join(self.switched.get(field.name, ())), field.name in self.wide

    def settings(self) -> dict[str, Any]:
        """What is filled in and shown."""
        chosen = self.cleaned_data.get(self.switch)
        return {
            name: value
            for name, value in self.cleaned_data.items()
            if _is_given(self.fields[name], value) and chosen in self.switched.get(name, [chosen])
        }


def _is_given(field: forms.Field, value: Any) -> bool:
    if isinstance(field, ValueField):
        return value is not None
    return value is not False and value not in EMPTY


@dataclass(frozen=True, slots=True)
class Inline:
    title: str
    noun: str  # "Add <noun>"
    form: type[RowForm]
    help: str = ""


class KindForm(ValidatedForm):
    """By default each field is the config's setting of that name, and each inline is a list of objects.

    A kind whose config has another shape overrides `load`, `dump` and `place`.
    """

    sections: ClassVar[list[tuple[str | None, dict[str, Any]]]] = []  # as the admin's fieldsets
    inlines: ClassVar[dict[str, Inline]] = {}
    example: ClassVar[dict[str, Any]] = {}  # the config that a new generator's form starts from
    kind = ""  # set by the admin

    seed = text_field("Seed", "random", ValueField, help_text="With a seed, each run sends the same values.")

    class Meta:
        model = Generator
        fields = ["key", "deliver", "autostart"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.instance.kind = self.kind
        initial = self.load(self.instance.config if self.instance.pk else self.example)
        self.initial.update({name: value for name, value in initial.items() if name in self.declared_fields})
        self.formsets = {
            name: forms.formset_factory(inline.form, extra=0, max_num=MAX_ROWS, absolute_max=MAX_ROWS)(
                self.data if self.is_bound else None, prefix=name, initial=initial.get(name) or []
            )
            for name, inline in self.inlines.items()
        }

    def load(self, config: dict[str, Any]) -> dict[str, Any]:
        """Initial values by field, and for each inline a list of them."""
        return config

    def dump(self) -> dict[str, Any]:
        """The config, once the fields are clean. It may raise InputError."""
        fields = {name: self.cleaned_data.get(name) for name in self.declared_fields}
        config = {name: value for name, value in fields.items() if _is_given(self.fields[name], value)}
        return config | {
            name: rows for name in self.inlines if (rows := [row.settings() for row in self.rows(name)])
        }

    def place(self, path: tuple[Any, ...]) -> Place:
        """The form and field on which to show a mistake at this path of the config."""
        match path:
            case (name, int(index), *rest) if name in self.inlines and index < len(self.rows(name)):
                return in_row(self.rows(name)[index], *rest[:1])
            case (name, *_) if name in self.fields:
                return self, name
        return self, None

    def rows(self, inline: str) -> list[Any]:
        """Those that count."""
        return [
            row
            for row in self.formsets[inline]
            if not row.is_removed and (row.may_be_blank or row.settings())
        ]

    def shown_inlines(self) -> list[tuple[Inline, Any]]:
        return [(inline, self.formsets[name]) for name, inline in self.inlines.items()]

    def messages(self) -> list[str]:
        """Every mistake, with the label of its field."""
        found = [str(message) for formset in self.formsets.values() for message in formset.non_form_errors()]
        for form in [self, *(row for formset in self.formsets.values() for row in formset)]:
            for name, errors in form.errors.items():
                found += [
                    f"{form[name].label}: {error}" if name in form.fields else str(error) for error in errors
                ]
        return found

    def clean(self) -> None:
        super().clean()
        if not all([formset.is_valid() for formset in self.formsets.values()]):  # noqa: C419 - each shows its own
            raise ValidationError("One of the rows below has a mistake.")
        # A config that is left alone is not written anew, or a mere Save could make a version.
        if not self.errors and (self._changes_config() or not self.instance.pk):
            try:
                self.instance.config = self.dump()
            except InputError as mistake:
                self._show(mistake.path, str(mistake), with_path(mistake))

    def _changes_config(self) -> bool:
        """To Django, adding or removing a blank row is no change."""
        return any(name in self.declared_fields for name in self.changed_data) or any(
            formset.has_changed() or len(self.rows(name)) != len(formset.initial or ())
            for name, formset in self.formsets.items()
        )

    def _update_errors(self, errors: ValidationError) -> None:
        mistake = errors.__cause__
        if not isinstance(mistake, InputError) or mistake.path[:1] != ("config",):
            return super()._update_errors(errors)
        prefix = with_path(InputError("", *mistake.path[1:]))
        return self._show(mistake.path[1:], mistake.message.removeprefix(prefix), mistake.message)

    def _show(self, path: tuple[Any, ...], message: str, with_its_path: str) -> None:
        form, field = self.place(path)
        form.add_error(field, message if field else with_its_path)
        if form is not self:
            self.add_error(None, "One of the rows below has a mistake.")


def in_row(row: RowForm, name: object = None) -> Place:
    return row, str(name) if name in row.fields else None
