"""The point whose messages fire a generator, and what such a record must satisfy."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from generators.assets.registry import PointSettings, Registry, as_text, point_topic, unknown
from generators.records.resources import Heard
from generators.records.selection import names_in
from generators.settings import Settings, shown, under
from infrastructure.errors import InputError
from infrastructure.times import MILLISECOND
from telemetry.expressions import Expression, Unknown, parse_expression
from telemetry.fields import ABSENT, read_field
from telemetry.messages import Payload

FIELDS = ("assetId", "modelId", "pointId", "time", "value", "attr")
MAX_PRECONDITIONS = 100
_WRAPPED = re.compile(r"\$\{(.*)\}", re.DOTALL)
_TOKEN = re.compile(
    r"""record:(?P<call>value|exists)\(\s*(?P<quote>['"])(?P<path>[^'"]*)(?P=quote)\s*\)"""
    r"""|'[^']*'|"[^"]*"|&&|\|\||!(?!=)|\w+"""
)
_OPERATORS = {
    "&&": " and ",
    "||": " or ",
    "!": " not ",
    "null": "None",
    "true": "True",
    "false": "False",
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "gt": ">",
    "le": "<=",
    "ge": ">=",
    "div": "/",
    "mod": "%",
}


def _field(path: str) -> str:
    """`/attr/unit` as `attr.unit`."""
    return path[1:].replace("/", ".") if path.startswith("/") else path


@dataclass(frozen=True, slots=True)
class Precondition:
    text: str
    expression: Expression
    lookups: dict[str, tuple[str, str]]  # by variable: "value" or "exists", and the field

    def problem(self, record: Payload) -> str:
        values = {name: record[name] for name in FIELDS if name in record}
        for name, (call, field) in self.lookups.items():
            value = read_field(record, field)
            values[name] = value is not ABSENT if call == "exists" else None if value is ABSENT else value
        result = self.expression.truth(values)
        if isinstance(result, Unknown):
            return f"The precondition {self.text} cannot be judged: {result.reason}"
        return "" if result else f"The record fails the precondition {self.text}."


def read_precondition(given: object) -> Precondition:
    if not isinstance(given, str):
        raise InputError(f'This takes a condition, such as "value > 0", not {shown(given)}.')
    lookups: dict[str, tuple[str, str]] = {}

    def translated(token: re.Match[str]) -> str:
        if not token["call"]:
            return _OPERATORS.get(token[0], token[0])
        name = f"field{len(lookups) + 1}"
        lookups[name] = token["call"], _field(token["path"])
        return name

    text = given.strip()
    wrapped = _WRAPPED.fullmatch(text)
    try:
        expression = parse_expression(
            _TOKEN.sub(translated, wrapped[1]) if wrapped else text, [*FIELDS, *lookups]
        )
    except InputError as mistake:
        raise InputError(f"This precondition {mistake.message}") from None
    if others := sorted(expression.inputs.keys() - {*FIELDS, *lookups}):
        raise InputError(f"A precondition sees one record alone, so it cannot use {others[0]}.")
    return Precondition(text, expression, lookups)


class InputPoint:
    def __init__(self, settings: Settings, registry: Registry) -> None:
        self._assets = registry.assets
        self._bound: dict[str, dict[str, PointSettings]] = defaultdict(dict)  # by topic, then by model
        with under("input_point"):
            self.name = self._find(as_text(settings.get("input_point")), registry)
        self.topics = list(dict.fromkeys([point_topic(self.name), *self._bound]))
        with under("required_fields"):
            required = settings.get("required_fields")
            self._required = [_field(name) for name in names_in(required)] if required else []
        conditions = settings.get("preconditions") or []
        self._preconditions = []
        for index, given in enumerate(conditions if isinstance(conditions, list) else [conditions]):
            with under("preconditions", index):
                if index == MAX_PRECONDITIONS:
                    raise InputError(f"There may be at most {MAX_PRECONDITIONS} preconditions.")
                self._preconditions.append(read_precondition(given))

    def record_in(self, topic: str, heard: Heard) -> Payload | None:
        """The message as a record of this point, if it is one."""
        if topic == point_topic(self.name):
            return heard.payload
        asset = self._assets.get(heard.device or "")
        for model, point in self._bound[topic].items():
            value = read_field(heard.payload, point.value_field)
            if value is not ABSENT and (heard.device is None or (asset and asset.model == model)):
                own = {"assetId": heard.device, "modelId": model, "pointId": self.name}
                return heard.payload | own | {"time": heard.time // MILLISECOND, "value": value}
        return None

    def problem(self, record: Payload) -> str:
        """Why the record may not fire the generator, if it may not."""
        return next(filter(None, self._problems(record)), "")

    def _problems(self, record: Payload) -> Iterator[str]:
        for field in self._required:
            if read_field(record, field) in (ABSENT, None):
                yield f'The record lacks the required field "{field}".'
        yield from (precondition.problem(record) for precondition in self._preconditions)

    def _find(self, name: str, registry: Registry) -> str:
        if "::" in name:
            raise InputError(f'Give the point without its model: "{name.rpartition("::")[2]}".')
        known = set()
        for model in registry.models.values():
            for point in model.points:
                known.add(point.name)
                if point.name == name and point.binding:
                    self._bound[point.topic][model.name] = point
        if name not in known:
            raise unknown(name, sorted(known), "asset model with a point")
        return name
