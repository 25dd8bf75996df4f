import json
from typing import Any

from django.urls import reverse
from django.utils.html import format_html

from generators.assets.models import Point
from generators.assets.registry import as_text
from generators.forms import (
    Inline,
    KindForm,
    ListField,
    Place,
    RowForm,
    ValueField,
    choice_field,
    code_field,
    in_row,
    text_field,
)
from generators.records.config import METHOD_SETTINGS, method_name
from generators.records.methods import METHODS
from generators.records.selection import SELECTORS
from generators.records.values import DATA_TYPES, VALUES
from infrastructure.admin.display import link
from infrastructure.errors import InputError

_VALUE_SETTINGS = {name: kind for kind, (_, names) in VALUES.items() for name in names}
_TAG_SELECTORS = ("asset_tags", "tree_tags")
_MAKING = ["new_point", "trigger_point"]
# By field: the choosers that it depends on, each with the choices for which it applies.
_APPLIES: dict[str, dict[str, list[str]]] = {
    "every": {"trigger": ["every"]},
    **{
        name: {"trigger": ["input_point"]}
        for name in ("input_point", "required_fields", "preconditions", "on_error")
    },
    **{name: {"select": [name]} for name in SELECTORS if name not in _TAG_SELECTORS},
    "tags": {"select": list(_TAG_SELECTORS)},
    "topic": {"method": [name for name in METHODS if name != "trigger_point"]},
    **{
        name: {"method": [key for key, one in METHODS.items() if name in one.settings]}
        for name in METHOD_SETTINGS
    },
    **{name: {"method": _MAKING, "value": [kind]} for name, kind in _VALUE_SETTINGS.items()},
}


class NamesField(ListField):
    """Names stay as they are typed, so that 1.10 is not 1.1. One that holds a comma needs quotes."""

    def read(self, text: str) -> Any:
        return super().read(text) if text.startswith('"') else [name.strip() for name in text.split(",")]

    def written(self, value: Any) -> str:
        names = [as_text(name) for name in _listed(value)]
        plain = ", ".join(names)
        return (
            plain if not names or self.read(plain) == names else json.dumps(names, ensure_ascii=False)[1:-1]
        )


class TagRow(RowForm):
    name = text_field("Tag", "site")
    values = text_field("Value, or several", "north, south", NamesField)
    wide = ["name", "values"]


class RecordsForm(KindForm):
    description = text_field("Description")
    trigger = choice_field(
        "Trigger type", [("every", "By fixed frequency"), ("input_point", "By input point")]
    )
    every = text_field("Every", "5s", ValueField)
    input_point = text_field("Input point", "temp", help_text="Each message for this point fires it.")
    required_fields = text_field("Required fields", "value, assetId", NamesField)
    preconditions = code_field("Preconditions", "value > 0", rows=2, help_text="One on each line.")
    on_error = choice_field(
        "If a record fails them",
        [("", "Send to error"), ("discard", "Discard"), ("stop", "Stop the generator")],
    )
    limit = text_field("Limit", "none", ValueField, help_text="The run ends after this many firings.")

    select = choice_field(
        "Choose assets",
        [
            ("models", "By model"),
            ("assets", "By name"),
            ("asset_tags", "By their tags"),
            ("trees", "By tree"),
            ("tree_tags", "By their trees' tags"),
        ],
    )
    models = text_field("Models", "those named in the points", NamesField)
    assets = text_field("Assets", "t1, t2", NamesField)
    trees = text_field("Trees", "farm-a", NamesField)
    points = text_field("Points", "temp, Turbine::rpm", NamesField)
    topic = text_field(
        "Topic",
        "by the method",
        help_text="Empty: /records/{pointId} for what is read, and the point's own for what is made up.",
    )
    error_topic = text_field("Error topic", "none", help_text="Errors go to the log, and here too.")

    method = choice_field(
        "Method",
        [
            ("new_point", "Generate a new point"),
            ("trigger_point", "Generate a trigger point"),
            ("last_value", "Query the last values"),
            ("history", "Query history"),
        ],
    )
    max_age = text_field("Only if updated within", "any time", ValueField, help_text="Such as 10m.")
    start = text_field(
        "Start time", "now", ValueField, help_text="Such as 2019-08-26T00:00:00+08:00, or now-1h."
    )
    interval = text_field(
        "Time interval", "", ValueField, help_text="How far the time moves at each firing, such as 1m."
    )
    end = text_field("End time", "now", ValueField)
    if_missing = choice_field(
        "If a point has no value",
        [
            ("", "Ignore it"),
            ("mock", "Mock it (last values)"),
            ("error", "Ignore it, and send an error (history)"),
        ],
    )
    value = choice_field(
        "Value",
        [
            ("random", "Random, from 0 to 1"),
            ("increment", "Fixed increment"),
            ("range", "Random, in a range"),
            ("now", "The current time"),
            ("fixed", "A given value"),
        ],
    )
    begin = text_field("Beginning number", "0", ValueField)
    step = text_field("Increment", "1", ValueField)
    min = text_field("Minimum", kind=ValueField)
    max = text_field("Maximum", kind=ValueField)
    decimals = text_field("Decimals", "2", ValueField)
    input = text_field("Input", kind=ValueField)
    data_type = choice_field("Data type", [("", "as written"), *((name, name) for name in DATA_TYPES)])

    sections = [
        (
            "When it fires",
            {
                "fields": [
                    "trigger",
                    "every",
                    "input_point",
                    "required_fields",
                    "preconditions",
                    "on_error",
                    "limit",
                ]
            },
        ),
        ("Which points", {"fields": ["select", "models", "assets", "trees", "points"]}),
        (
            "Its records",
            {
                "fields": [
                    "method",
                    "max_age",
                    "start",
                    "interval",
                    "end",
                    "if_missing",
                    "value",
                    *_VALUE_SETTINGS,
                ]
            },
        ),
        ("Where they go", {"fields": ["topic", "error_topic", "description"]}),
    ]
    inlines = {"tags": Inline("Tags", "a tag", TagRow, "Every one must match.")}

    class Media:
        js = ["generators/records.js"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["trigger"].widget.attrs["data-applies"] = json.dumps(_APPLIES)
        if not Point.objects.exists():
            self.fields["points"].help_text = format_html(
                "There are none yet. {} with points, and then its assets.",
                link(reverse("admin:assets_assetmodel_add"), "Add an asset model"),
            )

    @property
    def example(self) -> dict[str, Any]:  # type: ignore[override]
        point = Point.objects.filter(model__assets__isnull=False).first()
        points = [f"{point.model}::{point}"] if point else []
        return {"every": "5s", "points": points, "method": "new_point", "value": "random"}

    def load(self, config: dict[str, Any]) -> dict[str, Any]:
        given = {name: setting for name, setting in config.items() if setting is not None}
        select = next((name for name in SELECTORS if name in given), "models")
        value = given.get("value", "random")
        value = value if isinstance(value, dict) else {"kind": value}
        tags = given[select] if select in _TAG_SELECTORS else {}
        return (
            given
            | {name: value.get(name) for name in _VALUE_SETTINGS}
            | {
                name: _listed(given[name])
                for name in ("required_fields", "models", "assets", "trees", "points")
                if name in given
            }
            | {
                "trigger": "input_point" if "input_point" in given else "every",
                "preconditions": "\n".join(
                    one.replace("\n", " ") for one in _listed(given.get("preconditions", []))
                ),
                "on_error": given.get("on_error", "").lower().removeprefix("send_to_error"),
                "select": select,
                "tags": [{"name": name, "values": _listed(values)} for name, values in tags.items()],
                "method": method_name(given["method"]),
                "if_missing": given.get("if_missing", "").lower().removeprefix("ignore"),
                "value": value["kind"].lower(),
                "data_type": (value.get("data_type") or "").lower(),
            }
        )

    def dump(self) -> dict[str, Any]:
        filled = super().dump()
        config = {
            name: setting
            for name, setting in filled.items()
            if all(filled.get(chooser) in choices for chooser, choices in _APPLIES.get(name, {}).items())
        }
        trigger, select = config.pop("trigger", "every"), config.pop("select", "models")
        if trigger not in config:
            raise InputError("Fill this in.", trigger)
        if select in _TAG_SELECTORS:
            config[select] = _tags(config.pop("tags", []))
        elif select != "models" and select not in config:
            raise InputError("Name at least one.", select)
        if "preconditions" in config:
            config["preconditions"] = list(filter(str.strip, config["preconditions"].splitlines()))
        if "value" in config:
            settings = {name: config.pop(name) for name in _VALUE_SETTINGS if name in config}
            config["value"] = {"kind": config["value"], **settings}
        return config

    def place(self, path: tuple[Any, ...]) -> Place:
        match path:
            case ("value", name) if name in _VALUE_SETTINGS:
                return self, name
            case ("asset_tags" | "tree_tags", *rest):
                rows = [row for row in self.rows("tags") if [row.cleaned_data["name"]] == rest[:1]]
                return in_row(rows[0], "values") if rows else (self, "select")
        return super().place(path)


def _listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]


def _tags(rows: list[dict[str, Any]]) -> dict[str, Any]:
    if not rows:
        raise InputError("Add a tag, under Tags below.", "select")
    tags = {}
    for index, row in enumerate(rows):
        if "name" not in row or "values" not in row or row["name"] in tags:
            raise InputError("Each tag needs a name of its own, and a value.", "tags", index, "name")
        tags[row["name"]] = row["values"]
    return tags
