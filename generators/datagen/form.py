from typing import Any

from generators.datagen.injection import KIND_SETTINGS
from generators.datagen.sql import parse_type
from generators.datagen.strategies import STRATEGIES
from generators.forms import (
    Inline,
    KindForm,
    ListField,
    Place,
    RowForm,
    ValueField,
    choice_field,
    code_field,
    flag_field,
    in_row,
    text_field,
)
from infrastructure.errors import InputError

_RANGE = ("range_start", "range_end")
_PARTS = ("fields", "key", "value")
_ABOUT_THE_COLUMN = ("name", "type", "is_key", "plan")


def _strategies_with(setting: str) -> list[str]:
    names = [name for name, strategy in STRATEGIES.items() if setting in strategy.settings]
    return [name for name in names if setting != "scale" or name in ("increment", "uniform")]


class DevicesField(ListField):
    """One whole number is a count."""

    def read(self, text: str) -> Any:
        return int(text) if text.isascii() and text.isdigit() and len(text) < 10 else super().read(text)

    def written(self, value: Any) -> str:
        if isinstance(value, list):
            return super().written([str(name) for name in value])
        return str(value) if type(value) is int else super().written([value])


class ColumnRow(RowForm):
    name = text_field("Name")
    type = text_field("SQL type", "DOUBLE")
    strategy = choice_field("Strategy", [("", "increment"), *((name, name) for name in list(STRATEGIES)[1:])])
    range_start = text_field("From", kind=ValueField)
    range_end = text_field("Up to (excluded)", kind=ValueField)
    values = text_field("Or these values", "a, b, c", ListField)
    scale = text_field("Scale", "1", ValueField)
    e = text_field("Exponent", "1", ValueField)
    mean = text_field("Mean", kind=ValueField)
    stddev = text_field("Deviation", kind=ValueField)
    start = text_field("Start at", kind=ValueField)
    step = text_field("Typical step", kind=ValueField)
    trend = text_field("Trend per tick", "0", ValueField)
    amplitude = text_field("Amplitude", kind=ValueField)
    period = text_field("Period", "1m", ValueField)
    phase = text_field("Phase (degrees)", kind=ValueField)
    transitions = text_field("Chances per tick", '{"idle": {"busy": 0.1}, "busy": {"idle": 0.2}}', ValueField)
    waypoints = text_field("Waypoints", "[59.91, 10.75], [59.92, 10.77]", ListField)
    speed = text_field("Speed (m/s)", "1", ValueField)
    part = text_field("Part", "by its name")
    expression = text_field("Expression", "volts * amps")
    noise = text_field("Noise", "0", ValueField)
    decimals = text_field("Decimals", kind=ValueField)
    null_percentage = text_field("Nulls (%)", "0", ValueField)
    parts = text_field("Parts of an array, map or row", '{"value": {"strategy": "uniform"}}', ValueField)
    plan = text_field("In plan no.", "all", ValueField)
    is_key = flag_field("Primary key")

    switch = "strategy"
    wide = ("values", "transitions", "waypoints", "expression", "parts")
    switched = {
        **{setting: _strategies_with(setting) for one in STRATEGIES.values() for setting in one.settings},
        **dict.fromkeys(_RANGE, _strategies_with("range")),
        "parts": _strategies_with("fields"),
        "e": ["zipf"],
    }

    def clean_strategy(self) -> str:
        return self.cleaned_data["strategy"] or "increment"

    def settings(self) -> dict[str, Any]:
        settings = super().settings()
        return {name: value for name, value in settings.items() if (name, value) != ("strategy", "increment")}

    def field_settings(self) -> dict[str, Any]:
        given = self.settings()
        settings = {name: given[name] for name in given if name not in (*_ABOUT_THE_COLUMN, *_RANGE, "parts")}
        if given.keys() & _RANGE:
            settings["range"] = [given.get(end) for end in _RANGE]
        parts = given.get("parts", {})
        return settings | (parts if isinstance(parts, dict) else {"value": parts})


class PlanRow(RowForm):
    rate = text_field("Rows a second", "flat out", ValueField)
    limit = text_field("Rows in all", "endless", ValueField)
    devices = text_field("Devices: a count, or names", "none", DevicesField)
    device_prefix = text_field("Prefix for a count", "sim-")

    may_be_blank = True
    wide = ("devices",)


def _faults_with(setting: str) -> list[str]:
    return [kind for kind, (required, optional) in KIND_SETTINGS.items() if setting in (*required, *optional)]


class FaultRow(RowForm):
    kind = choice_field("Kind", [("", "choose"), *((kind, kind) for kind in KIND_SETTINGS)])
    field = text_field("Column")
    size = text_field("Size", kind=ValueField)
    value = text_field("Stuck at", "as it was", ValueField)
    delay = text_field("Delay", "2m", ValueField)
    devices = text_field("Devices", "all", DevicesField)
    start = text_field("Starts after", "0s", ValueField)
    length = text_field("Lasts", kind=ValueField)
    every = text_field("Repeats every", "never", ValueField)
    grace = text_field("Grace to catch it", "1m", ValueField)
    name = text_field("Name in reports")

    switch = "kind"
    wide = ("devices",)
    switched = {setting: _faults_with(setting) for setting in ("field", "size", "value", "delay")}


class DatagenForm(KindForm):
    topic = text_field("Topic", "/robot/status", help_text="With SQL, it defaults to the table's name.")
    sql = code_field(
        "SQL",
        'CREATE TABLE ... WITH (\'connectors\' = \'[{"transport": {"name": "datagen", ...}}]\');',
        rows=3,
        help_text="Feldera's CREATE TABLE statements, in place of the columns and plans below.",
    )

    sections = [("What it sends", {"fields": ["topic", "sql"]})]
    inlines = {
        "columns": Inline(
            "Columns",
            "a column",
            ColumnRow,
            "For other settings in one plan, list the column again with its number.",
        ),
        "plan": Inline(
            "Plans", "a plan", PlanRow, "They run in order. With devices, the rate is for each device."
        ),
        "faults": Inline("Faults", "a fault", FaultRow, "Times count from the start of the run."),
    }
    example = {
        "columns": {"temp": "DOUBLE"},
        "plan": [
            {
                "devices": 3,
                "rate": 1,
                "fields": {"temp": {"strategy": "walk", "range": [15, 25], "decimals": 1}},
            }
        ],
    }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if "sql" in self.fields:
            self.fields["sql"].widget.attrs["data-replaces"] = "columns plan"

    def load(self, config: dict[str, Any]) -> dict[str, Any]:
        plans = config.get("plan") or [{}] * ("columns" in config)
        keys = {str(name).casefold() for name in config.get("primary_key") or ()}
        columns = []
        for name, sql_type in (config.get("columns") or {}).items():
            by_plan = [_settings_of(name, plan) for plan in plans]
            about = {
                "name": name,
                "type": sql_type,
                "is_key": name.casefold() in keys or parse_type(sql_type)[1],
            }
            if all(settings == by_plan[0] for settings in by_plan):
                columns.append(about | _as_row(by_plan[0]))
            else:
                columns += [about | _as_row(one) | {"plan": n} for n, one in enumerate(by_plan, 1)]
        listed = {row["name"].casefold() for row in columns}
        # A fleet's own device and time columns need no declaring, but can be keys or have settings.
        for name in dict.fromkeys(
            [*(config.get("primary_key") or ()), *(n for p in plans for n in _fields(p))]
        ):
            for number, plan in enumerate(plans, 1) if name.casefold() not in listed else ():
                about = {
                    "name": name,
                    "is_key": name.casefold() in keys,
                    "plan": number if len(plans) > 1 else None,
                }
                columns.append(about | _as_row(_settings_of(name, plan)))
        faults = [fault | {"kind": fault["kind"].lower()} for fault in config.get("faults") or ()]
        return config | {"columns": columns, "plan": [plan or {} for plan in plans], "faults": faults}

    def dump(self) -> dict[str, Any]:
        config = super().dump()
        config.pop("columns", None)
        plans = config.pop("plan", [{}])
        if "sql" in config:
            return config
        columns: dict[str, str] = {}
        key = []
        for index, row in enumerate(self.rows("columns")):
            given = row.settings()
            if "name" not in given:
                raise InputError("A column needs a name.", "columns", index, "name")
            name, number = given["name"], given.get("plan")
            if "type" in given and columns.setdefault(name, given["type"]) != given["type"]:
                raise InputError(f"An earlier row says {columns[name]}.", "columns", index, "type")
            key += [name] * ("is_key" in given)
            if number is not None and (type(number) is not int or not 1 <= number <= len(plans)):
                raise InputError(f"The plans are numbered 1 to {len(plans)}.", "columns", index, "plan")
            for plan in plans if number is None else [plans[number - 1]]:
                if (settings := row.field_settings()) or name in _fields(plan):
                    plan.setdefault("fields", {})[name] = settings
        keyed = {"primary_key": list(dict.fromkeys(key))} if key else {}
        return config | {"columns": columns, **keyed, "plan": plans}

    def place(self, path: tuple[Any, ...]) -> Place:
        match path:
            case ("columns", str(name), *_):
                return self._in_column(name, None, "type")
            case ("plan", int(index), "fields", str(name), *rest):
                setting = "range_start" if rest[:1] == ["range"] else rest[0] if rest else "name"
                return self._in_column(name, index + 1, "parts" if setting in _PARTS else setting)
        return super().place(path)

    def _in_column(self, name: str, plan: int | None, setting: str) -> Place:
        for row in reversed(self.rows("columns")):
            given = row.settings()
            if given.get("name") == name and (plan is None or given.get("plan", plan) == plan):
                if setting == "name" and name not in self.instance.config["columns"]:
                    return row, "type"  # with no type, it was not declared
                return in_row(row, setting)
        return self, None


def _fields(plan: dict[str, Any] | None) -> dict[str, Any]:
    return (plan or {}).get("fields") or {}


def _settings_of(column: str, plan: dict[str, Any] | None) -> dict[str, Any]:
    found = (settings for name, settings in _fields(plan).items() if name.casefold() == column.casefold())
    return next(found, None) or {}


def _as_row(settings: dict[str, Any]) -> dict[str, Any]:
    strategy = (settings.get("strategy") or "").lower().removeprefix("increment")
    parts = {name: settings[name] for name in _PARTS if name in settings}
    ends = dict(zip(_RANGE, settings.get("range") or (), strict=False))
    return settings | ends | {"strategy": strategy, "parts": parts or None}
